"""A model that loads must mean what it seems to."""

import json

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from lookonce import Detector
from lookonce_exporter.files import with_checksum
from lookonce_models import embedded
from lookonce_models.errors import ModelError, OptionError
from lookonce_models.loading import checksum
from tests.graphs import TWO, brightness_model, constant_model
from tests.support import encoded

END_TO_END = TWO | {"end2end": "True"}
# Ways in which a graph with a free batch axis can still get a batch wrong.
FAULTY_BATCHES = {
    "fills the first two rows": [
        make_node("Shape", ["rows"], ["count"], end=1),
        make_node("Slice", ["first_two", "zero", "count"], ["mask"]),
        make_node("Mul", ["rows", "mask"], ["output"]),
    ],
    "repeats the first row": [
        make_node("Slice", ["rows", "zero", "one"], ["first"]),
        make_node("Shape", ["rows"], ["shape"]),
        make_node("Expand", ["first", "shape"], ["output"]),
    ],
    "returns one row": [make_node("Slice", ["rows", "zero", "one"], ["output"])],
    "fails": [make_node("Reshape", ["rows", "single"], ["output"])],
    "reverses": [make_node("Slice", ["rows", "back", "start", "zero", "back"], ["output"])],
    "finds nothing in made-up images": [make_node("Sub", ["rows", "rows"], ["output"])],
}
CONSTANTS = {
    "zero": np.int64([0]),
    "one": np.int64([1]),
    "back": np.int64([-1]),
    "start": np.int64([-99]),
    "single": np.int64([1, 1, 6]),
    "first_two": np.float32([1, 1, 0, 0]).reshape(4, 1, 1),
}


def grey(level, channels=(3,)):
    return np.full((64, 64, *channels), level, np.uint8)


@pytest.mark.parametrize("fault", [None, *FAULTY_BATCHES])
def test_a_free_batch_axis_is_used_only_if_it_proves_right(tmp_path, fault):
    path = brightness_model(tmp_path / "x.onnx", FAULTY_BATCHES.get(fault), **CONSTANTS)
    assert Detector(path, device="cpu").backend.max_batch == (1 if fault else 4)


def test_ultralytics_own_nms_keeps_the_batch_that_it_was_exported_with(tmp_path):
    metadata = {"batch": "2", "args": "{'dynamic': True, 'nms': True}"}
    detector = Detector(brightness_model(tmp_path / "x.onnx", metadata=metadata), max_batch=32)
    assert detector.backend.max_batch == 2
    assert detector.detect(grey(204)).detections[0].confidence == 0.8


@pytest.mark.parametrize("name", ["nms-dynamic", "nms-older", "grey"])
def test_every_request_gets_its_box_under_load(rig, shared, jpeg, name):
    server = rig(models=(str(shared / f"awkward/models/{name}.onnx"),))
    replies = [server.occupy(jpeg), *(server.post(jpeg) for _ in range(8))]
    server.wait_for_depth(9)
    server.gate.set()
    assert [len(each.result().json()["detections"]) for each in replies] == [1] * 9


@pytest.mark.parametrize(
    ("output", "metadata", "cause"),
    [
        (np.tile([0.5, 0.5, 1, 1, -7, 2.9, -3], (1, 84, 1)), TWO, "a score of 21"),
        (np.tile([[30], [30], [9], [9], [8.5], [0]], (1, 1, 84)), TWO, "a score of 8.5"),
        ([[[1, 1, 30, 30, 85, 0]]], END_TO_END, "a score of 85"),
        ([[[1, 1, 30, 30, 1, 0.85]]], END_TO_END, "no class id"),
        ([[[0.5, 0.5, 0.2, 0.2, 0.9, 1]]], END_TO_END, "pass --family rt-detr"),
        (np.tile([[0.5], [0.5], [0.2], [0.2], [1], [0]], (1, 1, 84)), TWO, "fractions"),
    ],
)
def test_an_output_that_would_be_misread_is_refused(tmp_path, output, metadata, cause):
    with pytest.raises(ModelError, match=rf"x\.onnx returns .*{cause}"):
        Detector(constant_model(tmp_path / "x.onnx", output, metadata=metadata))


def test_a_score_past_1_that_only_a_real_image_shows_is_an_error(rig, tmp_path):
    last = [make_node("Mul", ["rows", "gain"], ["output"])]
    path = brightness_model(tmp_path / "x.onnx", last, gain=np.float32([1, 1, 1, 1, 1.5, 1]))
    reply = rig(models=(str(path),)).post(encoded(grey(255))).result()
    assert (reply.status_code, "a score of 1.5" in reply.json()["detail"]) == (500, True)


def test_yolov9_is_read_from_its_main_branch(tmp_path):
    auxiliary, main = outputs = np.zeros((2, 1, 6, 84))
    auxiliary[0, :, 0], main[0, :, 0] = (30, 30, 20, 20, 0.9, 0), (30, 30, 20, 20, 0, 0.8)
    [found] = Detector(constant_model(tmp_path / "x.onnx", *outputs)).detect(grey(0)).detections
    assert (found.label, found.confidence) == ("b", 0.8)


def test_a_one_channel_model_gets_the_images_luma(tmp_path):
    detector = Detector(brightness_model(tmp_path / "x.onnx", shape=(1, 1, 64, 64)))
    [found] = detector.detect(grey((0, 255, 0))).detections
    assert found.confidence == pytest.approx(0.587, abs=0.003)


@pytest.mark.parametrize(
    ("metadata", "good", "bad"), [({}, 416, 400), ({"stride": "64"}, 384, 416)]
)
def test_a_free_size_is_any_multiple_of_the_stride(tmp_path, metadata, good, bad):
    path = brightness_model(tmp_path / "x.onnx", shape=(1, 3, "h", "w"), metadata=metadata)
    [found] = Detector(path, size=good).detect(np.full((good, good), 255, np.uint8)).detections
    assert found.box.xyxy == (8, 8, 40, 40)
    with pytest.raises(OptionError, match="a multiple of"):
        Detector(path, size=bad)


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        ("{0: '0', 1: '1'}", ("cup", "jug"), ("cup", "jug")),
        ("{0: 0, 1: 1}", ("cup", "jug"), ("cup", "jug")),
        ("['class0', 'class1']", ("cup", "jug"), ("cup", "jug")),
        ("['0', 'b']", ("cup", "jug"), ("0", "b")),
    ],
)
def test_labels_outrank_only_numbers(tmp_path, names, labels, expected):
    path = constant_model(tmp_path / "x.onnx", (1, 6, 84), metadata={"names": names})
    assert Detector(path, labels=labels).card.labels == expected


def test_a_newer_format_asks_for_an_upgrade_whatever_else_has_changed(tmp_path):
    metadata = {"lookonce": json.dumps({"format": 99, "head": "new"})}
    with pytest.raises(ModelError, match="format 99; upgrade"):
        Detector(constant_model(tmp_path / "x.onnx", (1, 1), metadata=metadata))


def test_a_file_with_zeroed_weights_is_refused(tmp_path):
    data = bytearray(with_checksum(model := onnx.load(embedded.INT8)))
    largest = max((each.raw_data for each in model.graph.initializer), key=len)
    start = data.index(largest)
    data[start : start + 1000] = bytes(1000)
    (path := tmp_path / "x.onnx").write_bytes(data)
    with pytest.raises(ModelError, match=f"is damaged.*{checksum.KEY}"):
        Detector(path)
