import json
import struct

import numpy as np
import pytest
import torch
from PIL import Image

from lookonce import Detector
from lookonce_exporter.darknet import original
from lookonce_exporter.darknet.cfg import parse
from lookonce_exporter.darknet.network import DarknetNetwork, read_darknet
from lookonce_exporter.darknet.weights import Weights
from lookonce_models.errors import ModelError
from tests.support import cli

CFG = """[net]
width=4
height=4
channels=3
[convolutional]
batch_normalize=1
filters=2
size=3
pad=1
activation=leaky
[connected]
output=7
activation=linear
[detection]
classes=2
side=1
sqrt=1
"""
COUNT = 4 * 2 + 2 * 27 + 7 + 7 * 32
VALUES = np.random.default_rng(0).uniform(0.1, 1, COUNT).astype("<f4")
HEADER = struct.pack("<iiiq", 0, 2, 0, 0)
FILE = HEADER + VALUES.tobytes()
IMAGES = torch.arange(48, dtype=torch.uint8).view(1, 4, 4, 3)


@pytest.mark.parametrize("case", ["yolov1-miniature", "yolov2-lite-voc", "yolov3-fastest-coco"])
def test_the_export_gives_darknets_detections(shared, tmp_path, case):
    folder, out = shared / "reference/darknet" / case, tmp_path / "net.onnx"
    cli("export", folder / "net.weights", "--cfg", folder / "net.cfg", "--out", out)
    detector = Detector(out, device="cpu")
    found = detector.detect(folder / "input.png", confidence=0.25).detections
    expected = json.loads((folder / "expected.json").read_text())
    assert [each.class_id for each in found] == [each["class_id"] for each in expected]
    for detection, truth in zip(found, expected, strict=True):
        assert detection.confidence == pytest.approx(truth["confidence"], abs=0.005)
        assert detection.box.xyxy == pytest.approx(truth["box"], abs=1)
    assert detector.card.labels[0] == ("person" if "coco" in case else "aeroplane")


@torch.no_grad()
def test_the_three_blocks_become_our_grid(shared):
    folder = shared / "reference/darknet/yolov1-miniature"
    _, network = read_darknet(folder / "net.weights", folder / "net.cfg")
    grid = network(torch.tensor(np.array(Image.open(folder / "input.png")))[None]).view(49, 30)
    boxes = grid[:, :10].view(49, 2, 5)
    blocks = torch.cat([grid[:, 10:].flatten(), boxes[..., 4].flatten(), boxes[..., :4].flatten()])
    np.testing.assert_allclose(blocks, np.load(folder / "output.npy"), atol=1e-3)


@pytest.fixture
def read(tmp_path):
    def read(cfg=CFG, data=FILE):
        (tmp_path / "a.cfg").write_bytes(cfg.encode())
        (tmp_path / "a.weights").write_bytes(data)
        return read_darknet(tmp_path / "a.weights", tmp_path / "a.cfg")

    return read


def test_every_header_and_spelling_gives_one_network(read):
    card, network = read()
    assert (card.labels, card.output_shape) == (("0", "1"), (1, 1, 7))
    transposed = np.concatenate([VALUES[:-224], VALUES[-224:].reshape(7, 32).T.ravel()])
    for _, other in (
        read(data=struct.pack("<iiii", 0, 1, 0, 9) + VALUES.tobytes()),
        read(data=struct.pack("<iiii", 1001, 0, 0, 9) + transposed.tobytes()),
        read("\ufeff# note\n" + CFG.replace("=", " = ").replace("\n", " # why\r\n\r\n")),
    ):
        torch.testing.assert_close(other(IMAGES), network(IMAGES))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (HEADER + VALUES[:-1].tobytes(), "too short for the cfg: it holds 292 .* take 293"),
        (HEADER + VALUES.tobytes() + bytes(4), "too long"),
        (HEADER + VALUES.tobytes()[:-1], "cut short"),
        (b"", "cut short"),
        (b"\n<!DOCTYPE html><title>404</title>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (HEADER + (VALUES * np.float32("nan")).tobytes(), "not finite"),
    ],
    ids=range(7),
)
def test_a_bad_weights_file(read, data, cause):
    with pytest.raises(ModelError, match=cause):
        read(data=data)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("pad=1", "pad=1\ndilation=2", r"a.cfg:10: \[convolutional\] has dilation=2, which is not"),
        ("leaky", "hardtan", "a.cfg:10: .* has activation=hardtan"),
        ("[connected]", "[lstm]", r"a.cfg:11: \[lstm\] is not a supported layer"),
        ("filters=2", "filters=two", "a.cfg:7: .* has filters=two"),
        ("classes=2", "classes=3", "a.cfg:14: .* needs 8 outputs .* has 7"),
        ("[connected]", "[route]\nlayers=5\n[connected]", "a.cfg:12: .* does not come before"),
        ("channels=3", "channels=1", "needs channels=3"),
        ("size=3", "size 3", "a.cfg:8: expected"),
    ],
)
def test_a_cfg_that_we_would_misread(read, old, new, cause):
    with pytest.raises(ModelError, match=cause):
        read(CFG.replace(old, new))


def test_the_built_in_cfg_takes_exactly_the_released_files_weights(monkeypatch):
    monkeypatch.setattr("lookonce_exporter.darknet.weights.MAX_STAND_INS", 2**30)
    assert 16 + 4 * original.WEIGHT_COUNT == 777_018_888
    with (
        pytest.raises(ModelError, match=f"layers take {original.WEIGHT_COUNT:,}"),
        torch.device("meta"),
    ):
        DarknetNetwork(original.sections(), Weights(np.zeros(0, np.float32), "none"))


def test_darknets_own_cfg_is_mended_to_two_boxes():
    sections = parse("[net]\n[connected]\noutput= 1715\n[detection]\nnum=3\n", "yolov1.cfg")
    original.mend(sections)
    assert (sections[1].count("output"), sections[2].count("num")) == (1470, 2)


def test_the_hubs_checkpoint_layout_is_read_in_darknets_order(tmp_path):
    shapes = {
        "0.bn.bias": 2, "0.bn.weight": 2, "0.bn.running_mean": 2, "0.bn.running_var": 2,
        "0.conv.weight": 54, "10.bias": 7, "10.weight": 100, "12.linear.bias": 4,
        "12.linear.weight": 120,
    }  # fmt: skip
    parts = zip(shapes, torch.tensor(VALUES).split(list(shapes.values())), strict=True)
    state = {f"layers.{name}": part.clone() for name, part in reversed(list(parts))}
    torch.save({"model": state, "names": {0: "a"}}, tmp_path / "a.pt")
    assert original.read_checkpoint(tmp_path / "a.pt").take(COUNT).tolist() == VALUES.tolist()

    torch.save({"model": state, "trap": tmp_path.touch}, tmp_path / "b.pt")
    with pytest.raises(ModelError, match="not a checkpoint of plain tensors"):
        original.read_checkpoint(tmp_path / "b.pt")
