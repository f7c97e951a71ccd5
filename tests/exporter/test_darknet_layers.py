"""Layers that the trained reference networks lack, on small seeded ones.

`expected.json` is what Darknet itself finds with these weights, before NMS: AlexeyAB's for
YOLOv4, and pjreddie's for the rest. Its rows are class, score, and xyxy in fractions.
"""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import torch

from lookonce import Detector
from lookonce_exporter.darknet.cfg import parse
from lookonce_exporter.darknet.network import DarknetNetwork, read_darknet
from lookonce_exporter.darknet.weights import Weights
from lookonce_exporter.export import Exporter
from lookonce_models.errors import ModelError
from lookonce_models.families import family_of
from lookonce_models.families.family import Selection

FOLDER = Path(__file__).parent / "darknet"


class Seeded(Weights):
    """Makes up the weights that the layers ask for, and keeps them for a file."""

    def __init__(self):
        self.random, self.drawn, self.transposed = np.random.RandomState(0), [], False

    def take(self, *shape):
        if shape[0] == 3 and len(shape) == 2 and len(self.drawn[-1]) >= shape[1] > 3:
            values = self.random.uniform(0.5, 1.5, shape) - [
                [0],
                [1],
                [0],
            ]  # Scale, mean, variance.
        elif len(shape) == 1:
            values = self.random.uniform(0, 0.7, shape)
        else:
            values = self.random.normal(0, 1.6 / np.sqrt(np.prod(shape[1:]) + 9), shape)
        self.drawn.append(values.astype("<f4").ravel())
        return torch.tensor(values, dtype=torch.float32)

    def check_used_up(self):
        pass


def seeded_case(name, folder):
    """Write the weights file, and return it with an image."""
    weights, cfg = Seeded(), FOLDER / f"{name}.cfg"
    width, height = DarknetNetwork(parse(cfg.read_text(), str(cfg)), weights).size
    path = folder / f"{name}.weights"
    path.write_bytes(struct.pack("<iiiq", 0, 2, 0, 0) + np.concatenate(weights.drawn).tobytes())
    return path, weights.random.randint(256, size=(height, width, 3)).astype(np.uint8)


@pytest.mark.parametrize("name", ["fast-yolo", "yolov2-reorg", "yolo9000", "yolov4"])
def test_the_export_agrees_with_darknet(tmp_path, name):
    path, pixels = seeded_case(name, tmp_path)
    card, network = read_darknet(path, FOLDER / f"{name}.cfg")
    Exporter(network, card).export(tmp_path / "net.onnx", "fp32")
    output = Detector(tmp_path / "net.onnx", device="cpu").backend.run([{"images": pixels}])[0]
    found = family_of(card).decode(output, card, Selection(0.001))
    rows = np.column_stack([found.class_id, found.confidence, found.xyxy])
    for expected in json.loads((FOLDER / "expected.json").read_text())[name]:
        assert np.abs(rows - expected).max(axis=1).min() < 0.001


def test_the_export_check_sees_scores_beside_pixels(tmp_path):
    card, network = read_darknet(seeded_case("yolov4", tmp_path)[0], FOLDER / "yolov4.cfg")
    exporter = Exporter(network, card)
    exporter.export(tmp_path / "net.onnx", "fp16")
    network.register_forward_hook(lambda *call: call[2] * (torch.arange(8) != 4))
    with pytest.raises(ModelError, match="differs from PyTorch"):
        exporter.check(tmp_path / "net.onnx", "int8")


def test_a_wordtree_keeps_large_class_ids_in_fp16_and_the_check_sees_them(tmp_path):
    card, network = read_darknet(seeded_case("yolo9000", tmp_path)[0], FOLDER / "yolo9000.cfg")
    card = card.model_copy(update={"labels": tuple(map(str, range(9418)))})
    # Past 2,048, fp16 holds only even numbers.
    shift = torch.tensor([0, 0, 0, 0, 0, 9001])
    network.register_forward_hook(lambda *call: call[2] + shift)
    exporter = Exporter(network, card)
    assert exporter.export(tmp_path / "net.onnx", "fp16") < 0.02
    shift[5] += 1
    with pytest.raises(ModelError, match=r"differs from PyTorch by 100"):
        exporter.check(tmp_path / "net.onnx", "fp16")


@pytest.mark.parametrize(
    ("side", "layer"),
    [
        (10**20, "[maxpool]"),
        (60_000, "[maxpool]"),
        (416, "[upsample]\nstride=999"),
        (448, "[connected]\noutput=99999"),
    ],
)
def test_a_cfg_that_needs_more_memory_than_exists_is_refused(tmp_path, side, layer):
    (tmp_path / "a.cfg").write_text(f"[net]\nwidth={side}\nheight={side}\nchannels=3\n{layer}\n")
    (tmp_path / "a.weights").write_bytes(bytes(100))
    with pytest.raises(ModelError, match=r"a\.cfg:[15]: .* the limit is|take at least"):
        read_darknet(tmp_path / "a.weights", tmp_path / "a.cfg")
