import json

import numpy as np
import pytest
from PIL import Image

from lookonce_models.datasets import FOR_TESTING, FOR_TRAINING, merge, read_dataset
from lookonce_models.errors import DatasetError
from lookonce_models.evaluation.scores import score
from lookonce_models.postprocess.detections import Detections
from tests.support import encoded, exif, stored_as

PHOTO = Image.new("RGB", (200, 100))
BOX = [20, 10, 120, 60]


def xml(box=(21, 11, 120, 60), size=(200, 100), name="mug"):
    edges = "".join(
        f"<{edge}>{value}</{edge}>\n"
        for edge, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return (
        f"<annotation>\n<size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
        f"<object><name>{name}</name>\n<bndbox>\n{edges}</bndbox></object>\n</annotation>\n"
    )


def coco(file_name="a.jpg", size=(200, 100), **changes):
    image = {"id": 7, "file_name": file_name, "width": size[0], "height": size[1]}
    annotation = {"image_id": 7, "category_id": 3, "bbox": [20, 10, 100, 50]} | changes
    categories = [{"id": 3, "name": "mug"}]
    return json.dumps(
        {"images": [image], "categories": categories, "annotations": [annotation]}, indent=1
    )


YAML, LINE = "names: [mug]\ntrain: images\n", "0 0.35 0.35 0.5 0.5\n"
LAYOUTS = {
    "VOC": {"Annotations/a.xml": xml(), "ImageSets/Main/trainval.txt": "a\n", "JPEGImages/a": ...},
    "labelImg": {"a.xml": xml(), "a": ...},
    "Roboflow VOC": {"train/a.xml": xml(), "train/a": ..., "test/a.xml": "", "test/a": ...},
    "YOLO": {"data.yaml": YAML, "labels/a.txt": LINE, "images/a": ...},
    "Roboflow YOLO": {
        "data.yaml": "names:\n  0: mug\ntrain: ../train/images\nval:\n",
        "train/labels/a.txt": LINE,
        "train/images/a": ...,
    },
    "YOLO polygons": {
        "mine.yaml": YAML + "test: absent\n",
        "labels/a.TXT": "0 .1 .1 .6 .3 .2 .6\n",
        "images/a": ...,
    },
    "YOLO with a path": {
        "data.yaml": YAML + "path: v2\n",
        "images/old": ...,
        "v2/labels/a.txt": LINE,
        "v2/images/a": ...,
    },
    "labelImg YOLO": {"classes.txt": "mug\n", "a.txt": LINE, "a": ...},
    "CVAT YOLO": {
        "data.yaml": "names: {0: mug}\npath: .\nTrain: Train.txt\n",
        "Train.txt": "data/images/a.jpg\n",
        "labels/a.txt": LINE,
        "images/a.jpg": b"",
    },
    "CVAT VOC": {
        "Annotations/a.xml": xml(),
        "ImageSets/Main/Train.txt": "a\n",
        "JPEGImages/a": ...,
    },
    "COCO": {
        "annotations/instances_train2017.json": coco(),
        "annotations/captions_train2017.json": "{}",
        "train2017/a": ...,
        "val2017/a": ...,
    },
    "Label Studio": {"result.json": coco("images\\a.jpg"), "images/a": ...},
}


@pytest.fixture
def write(tmp_path):
    def write(files, save=str.encode, suffix=".jpg", photo=None):
        for name, text in files.items():
            path = tmp_path / (name + suffix if text is ... else name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(photo or encoded(PHOTO) if text in (..., b"") else save(text))
        return tmp_path

    return write


def only_box(root):
    dataset = read_dataset(root, FOR_TRAINING)
    [sample] = dataset.samples
    assert dataset.labels == ("mug",)
    assert (sample.width, sample.height, sample.class_id.tolist()) == (200, 100, [0])
    return sample.xyxy[0].tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_tools_layout(write, layout):
    assert only_box(write(LAYOUTS[layout])) == pytest.approx(BOX)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_as_windows_and_a_phone_save_it(write, layout):
    root = write(
        LAYOUTS[layout] | {"._a.xml": "\0"},
        save=lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        suffix=".JPG",
        photo=encoded(stored_as(PHOTO, 6), exif=exif(6)),
    )
    assert only_box(root) == pytest.approx(BOX)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_by_a_tool_that_ignored_exif_are_turned(write, orientation):
    mask = Image.new("L", PHOTO.size)
    mask.paste(255, BOX)
    stored = stored_as(mask, orientation)
    left, top, right, bottom = stored.getbbox()
    labels = coco(size=stored.size, bbox=[left, top, right - left, bottom - top])
    root = write({"a.json": labels, "a": ...}, photo=encoded(stored, exif=exif(orientation)))
    assert only_box(root) == BOX


def test_fractional_and_overhanging_boxes(write):
    root = write({"a.xml": xml((-3, 11.5, 203.2, 60.25), size=(0, 0)), "a": ...})
    assert only_box(root) == [0, 10.5, 200, 60.25]


def test_images_without_objects(write):
    files = LAYOUTS["YOLO"] | {"images/b": ..., "images/c": ..., "labels/c.txt": "\n"}
    assert [len(each.xyxy) for each in read_dataset(write(files), FOR_TRAINING).samples] == [
        1,
        0,
        0,
    ]


def test_yaml_leaves_class_names_as_text(write):
    files = LAYOUTS["YOLO"] | {"data.yaml": "names: [no, 010]\ntrain: images\n"}
    assert read_dataset(write(files), FOR_TRAINING).labels == ("no", "010")


@pytest.mark.parametrize(
    ("layout", "name", "text", "cause"),
    [
        ("labelImg", "a.xml", xml((21, "x", 120, 60)), "a.xml:6: expected a number; got 'x'"),
        ("labelImg", "a.xml", xml((121, 11, 20, 60)), "a.xml:4: the box has a negative"),
        ("labelImg", "a.xml", xml((300, 11, 320, 60)), "a.xml:4: the box lies outside"),
        ("labelImg", "a.xml", xml(name=""), "a.xml:3: the object has no <name>"),
        ("labelImg", "a.xml", xml(size=(400, 200)), "a.xml:4: labelled for 400×200"),
        ("labelImg", "a.xml", xml().replace("</object>", ""), "a.xml:10: "),
        ("labelImg", "b.xml", xml(), "b.xml: found no image named b"),
        ("labelImg", "a.jpg", "text", "a.jpg: the data is not a readable image"),
        ("YOLO", "labels/a.txt", LINE + "1 .5 .5 .1 .1", "a.txt:2: expected a class of 0 to 0"),
        ("YOLO", "labels/a.txt", LINE + "0 .5 .5 .1", "a.txt:2: expected class, cx"),
        ("YOLO", "labels/a.txt", "0 70 35 100 50", "a.txt:1: expected fractions"),
        ("YOLO", "labels/a.txt", "0 nan .5 .1 .1", "a.txt:1: the box has a negative or undefined"),
        ("labelImg", "train/b.xml", xml(), "train looks like a split, but .*a.xml is in none"),
        ("YOLO", "data.yaml", YAML.replace("mug", "''"), "a class without a name"),
        ("YOLO", "data.yaml", "names: [mug, mug]\n", "two classes are named mug"),
        ("YOLO", "data.yaml", "names: [mug\n", "data.yaml: .*line 2"),
        ("Label Studio", "result.json", coco(category_id=9), "result.json:19 .* the id '9'"),
        ("Label Studio", "result.json", coco(bbox=[1, 2]), "result.json:19 .*bbox"),
        ("Label Studio", "result.json", coco()[:-9], "result.json: .* line 2"),
    ],
)
def test_a_broken_label_names_its_place(write, layout, name, text, cause):
    with pytest.raises(DatasetError, match=cause):
        read_dataset(write(LAYOUTS[layout] | {name: text}), FOR_TRAINING)


def test_a_missing_split_lists_the_others(write):
    with pytest.raises(DatasetError, match="no split 'test'; it has trainval"):
        read_dataset(write(LAYOUTS["VOC"]), ["test"])


def test_merging_matches_classes_by_name(write):
    root = write({"1/a.xml": xml(name="tea"), "1/a": ..., "2/a.xml": xml(), "2/a": ...})
    write({"3/a.xml": xml(name="Tea"), "3/a": ...})
    both = merge([read_dataset(root / part, FOR_TRAINING) for part in "123"])
    assert both.labels == ("tea", "mug")
    assert np.concatenate([sample.class_id for sample in both.samples]).tolist() == [0, 1, 0]


def test_a_crowd_is_no_object_to_learn_and_hides_the_detections_in_it(write):
    document = json.loads(coco())
    document["annotations"] += [
        document["annotations"][0] | {"bbox": [0, 0, 200, 100], "iscrowd": 1}
    ]
    dataset = read_dataset(write({"a.json": json.dumps(document), "a": ...}), FOR_TESTING)
    assert dataset.samples[0].xyxy.tolist() == [BOX]
    found = Detections(
        np.float32([[150, 0, 160, 9], BOX]), np.float32([0.9, 0.8]), np.array([0, 0])
    )
    report = score(dataset, [found], coco=True)
    assert (report.map, report.coco["ap"]) == (100, 100)
