"""`agnostic_nms` and `class_confidence`, in the pipeline and through each interface."""

import base64
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookonce import Client, Detector
from lookonce_client.options import Options
from lookonce_models.errors import OptionError
from lookonce_models.postprocess.boxes import pairwise_iou
from lookonce_models.postprocess.detections import Detections
from lookonce_models.postprocess.nms import suppress
from lookonce_server.cameras.settings import CameraSettings
from tests.graphs import constant_model
from tests.support import cli, encoded

NAMES = {"names": "['car', 'truck', 'tv: big, flat']"}
IMAGE = encoded(np.zeros((64, 64, 3), np.uint8))
# A pickup as a truck and as a car, a car that overlaps it, and a faint car elsewhere.
ROWS = np.array(
    [
        [10, 10, 40, 40, 0.7, 1],
        [10, 10, 40, 41, 0.6, 0],
        [48, 48, 56, 56, 0.15, 0],
    ]
)


def write(path, needs_nms, rows=ROWS):
    if not needs_nms:
        return constant_model(path, rows[None], metadata=NAMES | {"end2end": "True"})
    columns = np.zeros((1, 7, 84))
    for column, (x1, y1, x2, y2, score, class_id) in zip(columns[0].T, rows, strict=False):
        column[:4], column[4 + int(class_id)] = (
            ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1),
            score,
        )
    return constant_model(path, columns, metadata=NAMES)


def scores(result):
    return [each.confidence for each in result.detections]


@pytest.mark.parametrize("needs_nms", [True, False])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.7, 0.6]),
        ({"agnostic_nms": True}, [0.7]),
        ({"agnostic_nms": True, "iou": 0.99}, [0.7, 0.6]),
        ({"class_confidence": "car:0.1"}, [0.7, 0.6, 0.15]),
        ({"class_confidence": "car:0.6,truck:0.71"}, [0.6]),
        ({"class_confidence": {"Truck": 0.1}, "confidence": 0.65}, [0.7]),
        ({"class_confidence": "1:0.8", "agnostic_nms": True}, [0.6]),
        ({"class_confidence": "truck:0.8", "max_detections": 1}, [0.6]),
        ({"class_confidence": "car:0.1", "classes": "truck"}, [0.7]),
    ],
)
def test_what_is_kept(tmp_path, needs_nms, options, expected):
    detector = Detector(write(tmp_path / "x.onnx", needs_nms), device="cpu")
    assert scores(detector.detect(IMAGE, **options)) == expected


def test_a_model_without_nms_keeps_its_overlapping_boxes_of_one_class(tmp_path):
    detector = Detector(write(tmp_path / "x.onnx", False, ROWS * [1, 1, 1, 1, 1, 0]), device="cpu")
    assert scores(detector.detect(IMAGE, agnostic_nms=True)) == [0.7, 0.6]


@pytest.mark.parametrize("needs_nms", [True, False])
def test_with_tiles(tmp_path, needs_nms):
    detector = Detector(write(tmp_path / "x.onnx", needs_nms), device="cpu")

    def found(**options):
        return set(scores(detector.detect(IMAGE, tiles="2x2", **options)))

    assert (found(), found(agnostic_nms=True)) == ({0.7, 0.6}, {0.7})
    assert found(agnostic_nms=True, class_confidence="truck:0.8,car:0.1") == {0.6, 0.15}


@given(st.integers(0, 1000), st.floats(0.1, 0.9))
def test_nms_across_classes_is_nms_of_one_class(seed, iou):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (150, 2))
    xyxy = np.float32(np.hstack([corners, corners + random.uniform(10, 30, (150, 2))]))
    confidence, class_id = np.float32(random.random(150)), random.integers(3, size=150)
    kept = suppress(Detections(xyxy, confidence, class_id), iou, 300, iou)
    as_one = suppress(Detections(xyxy, confidence, 0 * class_id), iou, 300)
    assert kept.xyxy.tolist() == as_one.xyxy.tolist()
    assert np.triu(pairwise_iou(kept.xyxy, kept.xyxy), 1).max() <= np.float32(iou)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"class_confidence": "car"}, "as in person:0.6"),
        ({"class_confidence": 0.5}, "as in person:0.6"),
        ({"class_confidence": "car:60"}, "car: .* less than or equal to 1"),
        ({"class_confidence": "car:nan"}, "car: "),
        ({"class_confidence": "car:0.1,car:0.2"}, "given twice"),
        ({"class_confidence": "car:0.1,0:0.2"}, "car is given twice"),
        ({"class_confidence": "yeti:0.1"}, "class_confidence: the model has no class 'yeti'"),
        ({"class_confidence": dict.fromkeys(range(2000), 1)}, "2000 characters"),
        ({"class_conf": "car:1"}, "did you mean class_confidence"),
        ({"classAgnosticNms": True}, "did you mean agnostic_nms"),
    ],
)
def test_a_wrong_value_names_its_cause(tmp_path, options, cause):
    with pytest.raises(OptionError, match=cause):
        Detector(write(tmp_path / "x.onnx", True), device="cpu").detect(IMAGE, **options)


def test_every_interface_takes_both(rig, tmp_path):
    model = write(tmp_path / "x.onnx", True)
    server, image = rig(models=(str(model),)), base64.b64encode(IMAGE).decode()
    text = {"agnostic_nms": "true", "class_confidence": "car:0.1, truck:0.5"}
    typed = {"agnostic_nms": True, "class_confidence": {"car": 0.1, "tv: big, flat": 1}}
    (photo := tmp_path / "a.jpg").write_bytes(IMAGE)
    flags = ["--agnostic-nms", "--class-confidence", "car:0.1", "--class-confidence", "truck:0.5"]
    post = server.http.post
    replies = [
        post("/detect", content=IMAGE, params=text).json(),
        post("/detect", files={"image": IMAGE}, data=text).json(),
        post("/detect", json={"image": image, **typed}).json(),
        Client(server.url).detect(IMAGE, **typed).model_dump(),
        next(Client(server.url).stream([IMAGE], **typed)).model_dump(),
        json.loads(cli("detect", photo, "--model", model, "--json", *flags).stdout),
        json.loads(cli("detect", photo, "--server", server.url, "--json", *flags).stdout),
    ]
    with server.stream() as stream:
        for message in (json.dumps(typed), '{"iou": 0.4}', IMAGE):
            stream.send(message)
        replies.append(json.loads(stream.recv(60)))
    found = [reply["detections"] for reply in replies]
    found += [post("/v1/vision/detection", files={"image": IMAGE}, data=text).json()["predictions"]]
    assert [[each["confidence"] for each in boxes] for boxes in found] == [[0.7, 0.15]] * 9

    tensor = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [image]}
    reply = post("/v2/models/x/infer", json={"inputs": [tensor], "parameters": text}).json()
    assert reply["outputs"][1]["data"] == pytest.approx([0.7, 0.15])
    camera = CameraSettings(url="rtsp://camera.example", **typed).for_images
    assert scores(Detector(model).run(IMAGE, camera)) == [0.7, 0.15]
    assert post("/detect?class_confidence=yeti:1", content=IMAGE).status_code == 422


def test_an_empty_list_of_classes_is_refused_and_a_blank_or_null_is_all(rig):
    server, image = rig(), base64.b64encode(IMAGE).decode()
    refused = server.http.post("/detect", json={"image": image, "classes": []})
    assert (refused.status_code, "at least one class" in refused.text) == (422, True)
    with pytest.raises(ValueError, match="at least one class"):
        CameraSettings(url="rtsp://camera.example", classes=[])
    replies = [
        server.http.post("/detect?classes=", content=IMAGE).json(),
        server.http.post("/detect", json={"image": image, "classes": None}).json(),
    ]
    with server.stream("?classes=dog") as stream:
        stream.send('{"classes": []}')
        assert json.loads(stream.recv(60))["status"] == 422
        for message in ('{"classes": null}', '{"iou": 0.4}', IMAGE):
            stream.send(message)
        replies.append(json.loads(stream.recv(60)))
    assert [len(reply["detections"]) for reply in replies] == [3, 3, 3]
    assert Options.parse(Options().model_dump()) == Options()
