import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from lookonce import Detector
from lookonce_models.errors import ModelError
from lookonce_models.loading.identify import Hints, identify
from tests.graphs import TWO, constant_model

ULTRALYTICS = "rt-detr-ultralytics"
DECODED = np.full((1, 84, 7), 60)
FRACTIONS = np.tile([0.5, 0.5, 0.2, 0.2, 0.9, 1], (1, 300, 1))


@pytest.mark.parametrize("name", ["yolox-nano", "yolov5n-fp16", "yolov8n-int8", "yolo26n-int8"])
def test_trained_exports_give_a_plain_scripts_detections(shared, name):
    folder = shared / "reference/onnx"
    hints = {"labels": "coco" if name == "yolox-nano" else "voc"}  # A file's own names win.
    detector = Detector(folder / f"{name}.onnx", device="cpu", **hints)
    square = detector.card.model_copy(update={"trims_padding": False})  # As the script pads.
    detector.pipeline = replace(detector.pipeline, card=square)
    for photo, expected in json.loads((folder / "expected.json").read_text())[name].items():
        found = detector.detect(
            shared / f"photos/{photo}.jpg", confidence=0.25, iou=0.45
        ).detections
        assert [each.label for each in found] == [label for label, _, _ in expected]
        for detection, (_, confidence, box) in zip(found, expected, strict=True):
            assert detection.confidence == pytest.approx(confidence, abs=0.02)
            assert detection.box.xyxy == pytest.approx(box, abs=2)


@pytest.fixture
def export(tmp_path):
    return partial(constant_model, tmp_path / "x.onnx")


@pytest.mark.parametrize(
    ("shape", "metadata", "family", "head"),
    [
        ((1, 252, 7), TWO, None, "yolov5"),
        ((1, 252, 7), TWO, "yolov7", "yolov5"),
        ((1, 252, 6), {"names": "['a']"}, None, "yolov5"),
        (DECODED, TWO, "yolov6", "yolov6"),
        (DECODED, TWO, "yolox", "yolox-decoded"),
        ((1, 84, 7), TWO, None, "yolox"),
        ((1, 6, 84), TWO, None, "yolov8"),
        ((1, 6, 84), TWO | {"task": "detect"}, "yolo26", "yolov8"),
        ((1, 300, 6), TWO | {"end2end": "True"}, None, "yolov10"),
        ((1, 300, 6), TWO, "yolov10", "yolov10"),
        ((1, 300, 6), TWO | {"args": "{'batch': 1, 'nms': True}"}, None, "yolov10"),
        ((1, 84, 6), TWO | {"args": "{'nms': True}"}, None, "yolov10"),
        ((1, 300, 6), TWO | {"task": "detect"}, None, "yolov10"),
        (FRACTIONS, TWO | {"head": "RTDETRDecoder", "end2end": "False"}, None, ULTRALYTICS),
        (FRACTIONS, TWO | {"description": "Ultralytics rt-detr-l"}, "yolov10", ULTRALYTICS),
        (FRACTIONS, TWO | {"task": "detect"}, "rt-detr", ULTRALYTICS),
        (FRACTIONS / 2, TWO | {"task": "detect"}, "rt-detr", f"{ULTRALYTICS}-scores"),
    ],
)
def test_the_head_follows_from_the_shapes(export, shape, metadata, family, head):
    assert identify(export(shape, metadata=metadata), Hints(family=family)).head == head


@pytest.mark.parametrize(
    ("shapes", "metadata", "family", "cause"),
    [
        ([DECODED], TWO, None, "pass --family yolov6 or yolox"),
        ([(1, 6, 84)], {}, None, "does not name its 2 classes; pass --labels"),
        ([(1, 9, 84)], TWO, None, "scores 5 classes, but there are 2 labels"),
        ([(1, 6, 84)], {}, "yolox", "no yolox output"),
        ([(1, 84, 7)], {}, "yolov6", "no yolov6 output"),
        ([(1, 38, 84), (1, 32, 16, 16)], TWO, None, "segmentation"),
        ([(1, 56, 84)], TWO | {"task": "pose"}, None, "pose"),
        ([FRACTIONS], TWO | {"task": "detect"}, None, "pass --family rt-detr or "),
        ([np.full((1, 300, 6), 9)], TWO | {"head": "RTDETRDecoder"}, "yolov10", "fits no"),
        ([np.full((1, 300, 6), 9)], TWO, "rt-detr", "pass --family"),
        ([FRACTIONS], TWO, "rf-detr", "pass --family"),
        ([(1, 84, 4), (1, 84, 2)], TWO, "yolov8", "into one tensor"),
        ([(1, 84, 4), (1, 84, 2)], TWO, None, "into one tensor"),
        ([(1, 1000)], TWO | {"task": "classify"}, None, "is a classification model"),
        ([(1, 1470)], TWO, None, "one row of 1470 numbers .* If it is a detector"),
        ([(300, 6)], TWO, None, "without NMS"),
        ([(0, 6)], TWO, None, "without NMS"),
        ([(1, 3598, 112)], TWO, None, "fits no family"),
        ([(1, 125, 13, 13)], {}, None, "fits no family"),
        ([(1, 100, 7)], TWO, None, "pass --family yolov5 or yolov6, but only"),
        ([(1, 300, 6)], TWO, None, "pass --family yolov10, but only"),
        ([(1, 3, 8, 8, 7)], TWO, None, "grids decoded"),
        ([(1, 6, 84)], {"names": "__import__('os')"}, None, "unreadable metadata"),
    ],
)
def test_nothing_is_guessed(export, shapes, metadata, family, cause):
    with pytest.raises(ModelError, match=cause):
        identify(export(*shapes, metadata=metadata), Hints(family=family))


@pytest.mark.parametrize(
    ("name", "start", "advice"),
    [
        ("best.pt", b"\x80\x02", "yolo export model=.*best.pt format=onnx"),
        ("renamed.onnx", b"PK\x03\x04" + bytes(26) + b"best/data.pkl", "a PyTorch file"),
        ("checkpoint.safetensors", b"\x08", "lookonce export .*checkpoint.safetensors"),
        ("best.engine", b"ftrt", "export the model to ONNX"),
        ("cloned.onnx", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_file_of_another_format_is_told_how_to_become_onnx(tmp_path, name, start, advice):
    (tmp_path / name).write_bytes(start)
    with pytest.raises(ModelError, match=f"is not an ONNX model.*{advice}"):
        Detector(tmp_path / name)


def test_a_letterbox_is_undone_in_a_fixed_batch(export):
    output = np.zeros((2, 6, 168))
    output[:, :, 0] = 64, 32, 32, 16, 0.1, 0.9
    detector = Detector(export(output, shape=(2, 3, 64, 128)), device="cpu")
    [found] = detector.detect(np.zeros((640, 640, 3), np.uint8)).detections
    assert (found.label, found.box.xyxy) == ("b", (160, 240, 480, 400))


@pytest.mark.parametrize(
    ("output", "pixels"),
    [(DECODED, ("bgr", 255)), ((1, 6, 84), ("rgb", 1)), ((1, 252, 7), ("rgb", 1))],
)
def test_a_yolox_hint_changes_the_pixels_of_no_other_model(export, output, pixels):
    card = identify(export(output), Hints(family="yolox"))
    assert (card.colours, card.white) == pixels
