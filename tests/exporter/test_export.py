import json

import numpy as np
import onnx
import pytest
import torch

from lookonce import Detector
from lookonce_exporter.checkpoints import Checkpoint
from lookonce_exporter.export import Exporter
from lookonce_exporter.graph import agreement
from lookonce_exporter.networks import building
from lookonce_models import embedded
from lookonce_models.errors import ModelError, OptionError, UnknownModelError
from tests.support import ROOT, assert_same_object, cli, input_of


@pytest.fixture(scope="module")
def exporter(photos):
    checkpoint = Checkpoint.load("default")
    return Exporter(checkpoint.network(), checkpoint.card, sorted(photos.iterdir()))


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_each_precision_detects_as_the_embedded_file(exporter, tmp_path, jpeg, expected, precision):
    exporter.export(path := tmp_path / "model.onnx", precision)
    assert [each.name for each in tmp_path.iterdir()] == ["model.onnx"]
    assert str(ROOT).encode() not in path.read_bytes()
    onnx.checker.check_model(path)
    [images] = onnx.load(path).graph.input
    assert onnx.helper.printable_type(images.type) == "UINT8, batchxheightxwidthx3"

    detector = Detector(path, device="cpu")
    assert (detector.card.precision, detector.card.trained) == (precision, True)
    assert_same_object(detector.detect(jpeg), expected)


def test_a_graph_that_differs_from_pytorch_is_not_written(exporter, tmp_path):
    (path := tmp_path / "model.onnx").write_text("the old file")
    with pytest.raises(ModelError, match="differs from PyTorch"):
        exporter.write(onnx.load(embedded.INT8), path, "fp32")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["the old file"]


def test_the_embedded_files_hold_the_embedded_checkpoint(exporter):
    assert exporter.check(embedded.FP16, "fp16") < 0.01
    assert exporter.check(embedded.INT8, "int8") < 0.2
    assert sum(path.stat().st_size for path in embedded.FOLDER.iterdir()) < 50_000_000


def test_default_in_int8_needs_no_calibration(tmp_path, jpeg, expected):
    run = cli("export", "default", "--out", tmp_path / "a.onnx", "--precision", "int8")
    assert ": int8, " in run.stdout
    assert Detector(tmp_path / "a.onnx").detect(jpeg).detections == expected.detections


def test_random_weights_need_a_flag_and_the_card_says_so(tmp_path):
    card = building.new_card("fast-yolo", ("a", "b"), size=64, boxes=3)
    Checkpoint(card, building.build(card).state_dict()).save(source := tmp_path / "a.safetensors")
    for each in (source, "resnet18"):
        with pytest.raises(OptionError, match="--random-weights"):
            cli("export", each, "--out", tmp_path / "a.onnx")
    cli("export", source, "--out", tmp_path / "a.onnx", "--random-weights")
    assert Detector(tmp_path / "a.onnx", device="cpu").card == card
    assert not card.trained


def test_a_pickle_is_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    torch.save({"model": Trap()}, tmp_path / "a.pt")
    with pytest.raises(ModelError, match="pickled files are never opened"):
        cli("export", tmp_path / "a.pt", "--out", tmp_path / "a.onnx")
    assert not (tmp_path / "sprung").exists()


def test_other_refusals(tmp_path, free_model):
    with pytest.raises(UnknownModelError, match=r"no model missing\.weights"):
        cli("export", "missing.weights", "--out", tmp_path / "a.onnx")
    with pytest.raises(OptionError, match="needs --calibration"):
        cli("export", "yolov1", "--out", tmp_path / "a.onnx", "--precision", "int8")
    with pytest.raises(OptionError, match="would overwrite"):
        cli("export", free_model, "--out", free_model)


def test_a_foreign_file_becomes_static_int8(shared, tmp_path):
    source, out = shared / "reference/onnx/yolov5n-fp16.onnx", tmp_path / "int8.onnx"
    flags = ["--precision", "int8", "--calibration", shared / "photos"]
    assert "Speed-up" in cli("export", source, "--out", out, *flags).stdout
    assert "DynamicQuantizeLinear" not in {node.op_type for node in onnx.load(out).graph.node}
    found = Detector(out).detect(shared / "photos/person.jpg").detections[:3]
    expected = json.loads((source.parent / "expected.json").read_text())["yolov5n-fp16"]["person"]
    for label, _, box in expected:
        [match] = [each for each in found if each.label == label]
        np.testing.assert_allclose(match.box.xyxy, box, atol=12)


def test_int8_is_judged_by_its_detections(detector, photos):
    outputs = [detector.backend.run([input_of(detector, each)])[0] for each in photos.iterdir()]

    def difference(change):
        changed = np.array([each["output"] for each in outputs])
        change(changed)
        return agreement.in_detections(
            [{"output": each} for each in changed], outputs, detector.card
        )

    def scatter_idle_boxes(grids):
        boxes = grids[..., :10].reshape(*grids.shape[:3], 2, 5)
        boxes[boxes[..., 4] < 0.01, :4] = 1000
        grids[..., :10] = boxes.reshape(*grids.shape[:3], 10)

    assert difference(scatter_idle_boxes) < 1e-5
    assert difference(lambda grids: grids[..., 10:].__imul__(0.5)) > 0.3
    assert difference(lambda grids: np.copyto(grids[..., 10:], grids[..., :9:-1].copy())) > 0.6


def test_no_image_makes_a_box_larger_than_twice_the_image():
    network = Checkpoint.load("default").network()
    grid = network.activate(torch.full((1, 3, 3, 8), 500.0), torch.zeros(1, 3, 3, 22))
    torch.testing.assert_close(
        grid[..., [2, 3, 7, 8]] ** 2, torch.full((1, 3, 3, 4), 2.0), atol=1e-3, rtol=0
    )


def test_a_damaged_checkpoint_is_refused(tmp_path):
    Checkpoint.load("default").save(path := tmp_path / "a.safetensors")
    with path.open("r+b") as file:
        file.seek(-2_000_000, 2)
        file.write(bytes(1000))
    with pytest.raises(ModelError, match="is damaged"):
        Checkpoint.load(path)
