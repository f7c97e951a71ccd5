"""Which objects and classes a label file stands for."""

import json

import numpy as np
import pytest
from PIL import Image

from lookonce_models.datasets import FOR_TRAINING, read_dataset
from lookonce_models.errors import DatasetError

ROW, BOX = "0 .5 .5 .2 .2", [40, 32, 60, 48]


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        Image.new("RGB", (100, 80)).save(tmp_path / "a.jpg")
        (tmp_path / name).write_text(text)
        if name == "a.txt":
            (tmp_path / "classes.txt").write_text("dog\ncat\n")
        return read_dataset(tmp_path, FOR_TRAINING)

    return read


def coco(categories, used):
    rows = [dict(zip(("id", "name", "supercategory"), each, strict=True)) for each in categories]
    objects = [{"image_id": 0, "category_id": each, "bbox": [40, 32, 20, 16]} for each in used]
    images = [{"id": 0, "file_name": "a.jpg"}]
    return json.dumps({"categories": rows, "images": images, "annotations": objects})


@pytest.mark.parametrize(
    ("text", "boxes"),
    [
        (f"{ROW}\n0 0.50 0.50 0.20 0.20\n0 .4 .4 .6 .4 .6 .6 .4 .6", [BOX]),
        (f"{ROW}\n1 .5 .5 .2 .2", [BOX, BOX]),
        (f"{ROW} .9", [BOX]),
        (f"{ROW} 17", [BOX]),
        (f"{ROW} .9 2", [BOX]),
        (f"{ROW} .9 1\n1 .5 .5 .2 .2 .8 2", [BOX, BOX]),
        (f"{ROW} .9 .5", [[20, 16, 90, 40]]),
        ("0 .1 .1 .9 .1 .5 1", [[10, 8, 90, 80]]),
        (f"{ROW} .9 1\n0 .4 .4 .6 .4 .6 .6 .4 .6", [[20, 16, 90, 80], BOX]),
        (f"{ROW} .9 1 .5 .5", [[20, 16, 90, 80]]),
    ],
)
def test_yolo_rows(read, text, boxes):
    np.testing.assert_allclose(read("a.txt", text).samples[0].xyxy, boxes, atol=1e-3)


@pytest.mark.parametrize("end", [".9 1", ".9 1.0", ".9 0", "1 .9"])
def test_a_row_that_may_be_a_prediction_or_a_triangle_is_refused(read, end):
    with pytest.raises(DatasetError, match=r"a\.txt:1: could be a triangle, or a box"):
        read("a.txt", f"{ROW} {end}")


def test_a_voc_box_written_twice_is_one_object(read):
    box = "<bndbox><xmin>41</xmin><ymin>33</ymin><xmax>60</xmax><ymax>48</ymax></bndbox>"
    objects = (f"<object><name>a</name><difficult>{n}</difficult>{box}</object>" for n in "101")
    [sample] = read("a.xml", f"<annotation>{''.join(objects)}</annotation>").samples
    assert (sample.xyxy.tolist(), sample.difficult.tolist()) == ([BOX], [False])


@pytest.mark.parametrize(
    ("categories", "used", "labels", "class_ids"),
    [
        ([(1, "dog", None)], [1, 1], ("dog",), [0]),
        ([(0, "pets", "none"), (1, "cat", "pets"), (2, "dog", "pets")], [2], ("cat", "dog"), [1]),
        ([(0, "dog", "none"), (1, "cat", "dog"), (2, "dog", "dog")], [2], ("cat", "dog"), [1]),
        ([(0, "pets", "none"), (1, "dog", "pets")], [0, 1], ("pets", "dog"), [0, 1]),
        ([(0, "cat", "none"), (1, "dog", "none")], [1], ("cat", "dog"), [1]),
        ([(0, "car", "car"), (1, "van", "car")], [1], ("car", "van"), [1]),
    ],
)
def test_coco_classes_and_objects(read, categories, used, labels, class_ids):
    dataset = read("a.json", coco(categories, used))
    assert (dataset.labels, dataset.samples[0].class_id.tolist()) == (labels, class_ids)
