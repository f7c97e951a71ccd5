import json

import numpy as np
import pytest

from lookonce_client.options import Options
from lookonce_models.card import Card
from lookonce_models.families import family_of
from lookonce_models.families.family import Selection
from lookonce_models.imaging.fitting import Input
from lookonce_models.labels import VOC
from lookonce_models.pipeline import Pipeline, Task


def detect(output, card, width, height, every_class=False, **options):
    task = Task(Options(**options), size=(width, height), inputs=[Input({}, (0, 0, width, height))])
    task.outputs = [{"output": np.float32(output)}]
    return Pipeline(card, None).detections(task, every_class=every_class)


def test_the_worked_example(shared):
    example = json.loads((shared / "reference/worked-example.json").read_text())
    card, grid = Card(name="x", network="x", labels=VOC), np.float32(example["prediction"])
    assert (
        len(family_of(card).decode({"output": grid}, card, Selection(example["confidence"])))
        == example["above_confidence"]
    )

    found = detect(grid, card, 448, 448, confidence=example["confidence"], iou=example["iou"])
    assert len(found) == len(example["detections"])
    for truth in example["detections"]:
        match = found[found.class_id == truth["class_id"]]
        assert match.confidence.tolist() == pytest.approx([truth["confidence"]], abs=0.005)
        assert match.xyxy[0].tolist() == pytest.approx(truth["box"], abs=0.02)


def test_s_b_and_c_come_from_the_card():
    card = Card(name="x", network="x", labels=("a", "b"), grid=4, boxes=3)
    grid = np.zeros((4, 4, 17))
    grid[1, 2, 10:] = 0.5, 0.25, 0.5, 0.4, 0.8, 0.25, 0.75
    found = detect(grid, card, 200, 100, confidence=0.1)
    assert found.class_id.tolist() == [1, 0]
    assert found.confidence.tolist() == pytest.approx([0.6, 0.2])
    assert found.xyxy[0].tolist() == pytest.approx([100, 23.25, 150, 39.25])


def test_boxes_are_clipped_and_scores_bounded():
    card = Card(name="x", network="x", labels=("a",), grid=1, boxes=2)
    found = detect([[[0.5, 0.5, 2, 2, 3, 9, 9, 0.1, 0.1, 1, 1]]], card, 30, 20)
    assert (found.xyxy.tolist(), found.confidence.tolist()) == ([[0, 0, 30, 20]], [1])


def test_a_head_trained_without_nms_keeps_overlapping_boxes():
    rows = [[0, 0, 100, 100, 0.9, 0], [5, 5, 100, 100, 0.8, 0]]
    kept = {
        head: len(detect(rows, Card(name="x", network="x", labels=("a",), head=head), 448, 448))
        for head in ("yolov10", "yolo9000")
    }
    assert kept == {"yolov10": 2, "yolo9000": 1}


@pytest.mark.parametrize("head", ["yolov5", "yolov8", "yolox"])
def test_a_box_has_its_best_class_of_those_asked_for(head):
    card = Card(name="x", network="x", labels=("a", "b", "c"), head=head, width=64, height=64)
    rows = np.zeros((84, 8))
    rows[0] = 2, 2, 2, 2, 1, 0.7, 0.5, 0.3
    output = np.delete(rows, 4, axis=1).T if head == "yolov8" else rows

    def found(**options):
        return detect(output, card, 64, 64, **options).class_id.tolist()

    assert (found(), found(classes="c"), found(classes="c,b")) == ([0], [2], [1])
    assert found(every_class=True, confidence=0.4) == [0, 1]
