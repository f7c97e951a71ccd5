"""Other tools' exports of the DETR family."""

import json
from functools import partial

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from lookonce import Detector
from lookonce_client.options import Options
from lookonce_models.errors import ModelError
from lookonce_models.labels import COCO, COCO_IDS, real_classes
from tests.graphs import TWO, named_model

WHITE = np.full((100, 200, 3), 255, np.uint8)
BOX, PIXELS = [0.5, 0.25, 0.2, 0.3], (80, 10, 120, 40)
AB = ("a", "b")
NOTES = {"means": [0.5] * 3, "stds": [0.25] * 3, "class_id_to_name": {0: "a", 1: "b"}}


@pytest.fixture
def export(tmp_path):
    return partial(named_model, tmp_path / "x.onnx")


def found(detector, **options):
    detections = detector.detect(WHITE, **options).detections
    assert {each.box.xyxy for each in detections} == {PIXELS}
    return [(each.label, each.confidence) for each in detections]


def fed(detector):
    return detector.pipeline.run(WHITE, Options()).inputs[0].tensors


def test_the_same_outputs_mean_a_softmax_or_a_sigmoid_as_the_user_says(export):
    path = export({"logits": np.log([[3, 5, 2]] * 2), "pred_boxes": [BOX] * 2, "hidden": [1]})
    with pytest.raises(ModelError, match="pass --family detr or rt-detr"):
        Detector(path, labels=AB)

    detr = Detector(path, family="detr", labels=AB)
    assert found(detr, confidence=0.1) == [("b", 0.5)] * 2  # No NMS.
    assert found(detr, classes="a", confidence=0.1) == [("a", 0.3)] * 2
    assert fed(detr)["images"][:, 0, 0] == pytest.approx([2.2489, 2.4286, 2.64], abs=1e-4)

    port = Detector(path, family="d-fine", labels=(*AB, "c"))
    assert found(port, confidence=0.7) == [("b", 0.8333)] * 2 + [("a", 0.75)] * 2
    assert (fed(port)["images"] == 1).all()


@pytest.mark.parametrize(("sides", "shape"), [((8, 8), (8, 8)), (("h", "w"), (96, 96))])
def test_a_mask_hides_nothing(export, sides, shape):
    outputs = {"logits": [[0, 9, 0]], "pred_boxes": [BOX]}
    path = export(outputs, shape=(1, "c", "h", "w"), takes={"pixel_mask": (1, *sides)})
    mask = fed(Detector(path, family="detr", labels=AB, size=96))["pixel_mask"]
    assert (mask.shape, mask.all()) == (shape, True)


@pytest.mark.parametrize(
    ("family", "names", "columns"),
    [("detr", ("logits", "pred_boxes"), 92), (None, ("labels", "dets"), 91)],
)
def test_cocos_sparse_ids_become_dense(export, family, names, columns):
    logits = np.full((3, columns), -999)
    logits[[0, 1, 2], [18, 90, 12]] = 20  # 12 is a gap.
    path = export(dict(zip(names, (logits, [BOX] * 3), strict=True)))
    detector = Detector(path, family=family, labels="coco")
    assert (detector.card.labels, found(detector)) == (COCO, [("dog", 1), ("toothbrush", 1)])
    with pytest.raises(ModelError, match="scores 91 classes, but there are 80 labels"):
        Detector(path, family=family, labels=COCO[::-1])


def test_named_gaps_are_no_classes():
    dense = dict(zip(COCO_IDS, COCO, strict=True))
    assert real_classes([dense.get(column, "hat") for column in range(91)], 91) == dense


def test_rf_detrs_spare_column_is_never_guessed(export):
    outputs = {"dets": [BOX], "labels": [[-9, 0, 9]]}
    with pytest.raises(ModelError, match="scores 3 classes, but there are 2 labels"):
        Detector(export(outputs), labels=AB)
    assert found(Detector(export(outputs), labels=("N/A", *AB))) == [("b", 0.9999), ("a", 0.5)]

    path = export(outputs, {"rfdetr_inference": json.dumps(NOTES)})
    detector = Detector(path, family="yolox", labels="coco")
    assert (found(detector), fed(detector)["images"].max()) == ([("b", 0.5)], 2)


@pytest.mark.parametrize(
    ("outputs", "metadata", "cause"),
    [
        ({"masks": [1]}, {}, "segmentation"),
        ({"keypoints": [1]}, {}, "pose"),
        ({"dets": [PIXELS]}, {}, "into one tensor"),
        ({}, {"rfdetr_inference": "{}"}, "unreadable metadata"),
    ],
)
def test_what_only_looks_like_rf_detr_is_refused(export, outputs, metadata, cause):
    with pytest.raises(ModelError, match=cause):
        Detector(export({"dets": [BOX], "labels": [[0, 0]]} | outputs, metadata), labels=AB)


def test_the_original_export_scales_its_boxes_to_the_size_that_it_is_told(export):
    nodes = [
        make_node("Cast", ["orig_target_sizes"], ["size"], to=TensorProto.FLOAT),
        make_node("Concat", ["size", "size"], ["corner"], axis=1),
        make_node("Mul", ["boxes/value", "corner"], ["boxes"]),
    ]
    outputs = {"labels": [1, 1], "boxes": [[0.4, 0.1, 0.6, 0.4]] * 2, "scores": [0.9, 0.8]}
    path = export(outputs, shape=(1, 3, 32, 64), takes={"orig_target_sizes": (1, 2)}, nodes=nodes)
    assert found(Detector(path, labels=AB)) == [("b", 0.9), ("b", 0.8)]
    with pytest.raises(ModelError, match="returns class 1, but has 1 labels"):
        Detector(path, labels=["a"])


@pytest.mark.parametrize("ending", [(0.9, 1), (0.1, 0.9)], ids=["class id", "two scores"])
def test_ultralytics_six_columns_are_read_in_either_form(export, ending):
    metadata = TWO | {"description": "Ultralytics rtdetr-l model", "task": "detect"}
    detector = Detector(export({"output0": [[*BOX, *ending]] * 2}, metadata))
    assert found(detector) == [("b", 0.9)] * 2
