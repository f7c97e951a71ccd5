import re

import numpy as np
import pytest
from PIL import Image

from lookonce_exporter.networks.building import new_card
from lookonce_models.datasets import FOR_TESTING, Sample, read_dataset
from lookonce_trainer.data import read_data
from lookonce_trainer.grid_capacity import crowding_advice
from lookonce_trainer.recipe import Recipe
from tests.trainer.shapes import write_shapes

XML = """<annotation><object><name>cell</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></object></annotation>"""


def names(dataset):
    return "".join(sorted(sample.path.stem for sample in dataset.samples))


def test_a_val_inside_trainval_is_held_out_unless_all_is_to_be_learnt(tmp_path):
    files = {f"Annotations/{name}.xml": XML for name in "abc"}
    files |= {"ImageSets/Main/trainval.txt": "a\nb\nc", "ImageSets/Main/val.txt": "b"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in "abc":
        Image.new("L", (9, 9)).save(tmp_path / f"{name}.jpg")
    assert list(map(names, read_data([tmp_path], Recipe(), False))) == ["ac", "b"]
    assert list(map(names, read_data([tmp_path], Recipe(holdout=0), True))) == ["abc", ""]
    assert names(read_dataset(tmp_path, FOR_TESTING)) == "b"


def test_a_val_that_is_the_training_set_gives_way_to_a_holdout(tmp_path):
    with (write_shapes(tmp_path, {"train": 4}) / "data.yaml").open("a") as file:
        file.write("val: train\n")
    training, validation = map(names, read_data([tmp_path], Recipe(holdout=0.25), False))
    assert (len(validation), sorted(training + validation)) == (1, list("0123"))


def test_only_the_chosen_labels_are_learnt_in_their_order(few):
    training, _ = read_data([few], Recipe(labels=("wedge", "disc"), holdout=0), True)
    found = {sample.path.stem: sample.class_id.tolist() for sample in training.samples}
    assert found == {"0": [1], "1": [], "2": [0], "3": [1]}


def test_a_resumed_run_keeps_a_class_that_the_data_no_longer_has(few):
    known = ("shapes", "disc", "square", "wedge")
    training, _ = read_data([few], Recipe(holdout=0), True, known)
    assert training.labels == known
    assert sorted(sample.class_id[0] for sample in training.samples) == [1, 1, 2, 3]


@pytest.mark.parametrize("reach", [0, 1])
def test_a_crowded_grid_is_told_with_remedies_that_work(reach):
    corners = np.float32([(x, y) for x in range(0, 100, 20) for y in range(0, 100, 20)])
    xyxy, zeros = np.hstack([corners, corners + 19]), np.zeros(25, int)

    def advice(size=128, boxes=2):
        card = new_card("resnet18", ("a",), size, boxes)
        return crowding_advice([Sample(None, 100, 100, xyxy, zeros, zeros)], card, reach)

    size, boxes = map(int, re.search(r"--size (\d+) or --boxes (\d+)", advice()).groups())
    assert advice().startswith("68% of the objects")
    assert advice(size=size) is advice(boxes=boxes) is None
    assert None not in (advice(size=size - 64), advice(boxes=boxes - 1))


def test_a_set_without_a_val_has_a_share_held_out_beside_one_that_has(few, tmp_path):
    divided = write_shapes(tmp_path, {"train": 4, "val": 2})
    training, validation = read_data([few, divided], Recipe(holdout=0.25), False)
    assert [few in each.path.parents for each in validation.samples] == [False, False, True]
    assert len(training.samples) == 7
