import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from lookonce import Detector
from lookonce_exporter.checkpoints import Checkpoint
from lookonce_models.errors import DatasetError, OptionError
from lookonce_trainer import run as run_module
from lookonce_trainer.recipe import Recipe
from lookonce_trainer.run import CHECKPOINT, Run
from lookonce_trainer.starting import starting_point
from tests.support import cli

SMALL = {"start": "scratch", "network": "resnet10t", "size": 128, "batch": 2, "epochs": 2}


def write_shapes(root, counts):
    """Discs, squares and wedges, in YOLO form."""
    random = np.random.default_rng(0)
    for split, count in counts.items():
        (root / split).mkdir(parents=True)
        for number in range(count):
            image = Image.fromarray(random.integers(90, size=(12, 12, 3), dtype=np.uint8)).resize(
                (192, 192)
            )
            (x, y), radius, kind = random.uniform(60, 132, 2), random.uniform(35, 55), number % 3
            pen, colour = ImageDraw.Draw(image), tuple(random.integers(140, 256, 3).tolist())
            box = (x - radius, y - radius, x + radius, y + radius)
            wedge = [(x, box[1]), box[2:], (box[0], box[3])]
            [pen.ellipse, pen.rectangle, pen.polygon][kind](
                wedge if kind == 2 else box, fill=colour
            )
            image.save(root / split / f"{number}.jpg")
            fields = np.array([x, y, 2 * radius, 2 * radius]) / 192
            (root / split / f"{number}.txt").write_text(f"{kind} {' '.join(map(str, fields))}\n")
    splits = "".join(f"{split}: {split}\n" for split in counts)
    (root / "data.yaml").write_text(f"names: [disc, square, wedge]\n{splits}")
    return root


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("few"), {"train": 4})


def test_fine_tuning_raises_map_and_ends_with_a_model_to_serve(tmp_path):
    data, out = write_shapes(tmp_path / "shapes", {"train": 48, "val": 18}), tmp_path / "run"
    flags = ["--start", "default", "--size", 192, "--batch", 8, "--epochs", 7, "--device", "cpu"]
    cli("train", "--data", data, "--out", out, *flags)

    scores = [float(row["map"]) for row in csv.DictReader((out / "history.csv").open())]
    served = json.loads(cli("eval", "--data", data, "--model", out / "model.onnx", "--json").stdout)
    # So small a run ends anywhere from 75 to 100, with the seed and the processor's rounding.
    assert served["map"] > max(65, scores[0] + 25, scores[-1] - 12)
    card = Detector(out / "model.onnx").card
    assert (card.labels, card.grid, card.precision) == (("disc", "square", "wedge"), 3, "int8")
    assert card.training_data.endswith("then shapes (48 images)")
    assert (Image.open(out / "samples.jpg").size, Image.open(out / "curves.png").format) == (
        (1600, 1200),
        "PNG",
    )


def test_known_classes_keep_their_weights(jpeg, detector):
    card, network = starting_point(Recipe(start="default"), ("mug", "motorcycle"))
    with torch.no_grad():
        grid = network.eval()(torch.from_numpy(detector.prepare(jpeg).tensor)[None])
    assert card.output_shape == (7, 7, 12)
    assert (grid[..., [4, 9]] * grid[..., 11:]).max() > 0.5


@pytest.mark.parametrize("network", ["resnet10t", "fast-yolo"])
def test_a_killed_run_resumes_to_the_same_weights(few, tmp_path, monkeypatch, network):
    settings = SMALL | {"network": network, "size": 128 if network == "resnet10t" else 64}
    whole = Run([few], tmp_path / "whole", settings, device="cpu")
    whole.train()

    killed = Run([few], tmp_path / "killed", settings, device="cpu")
    monkeypatch.setattr(run_module, "SECONDS_BETWEEN_SAVES", 0)
    save = type(tmp_path).write_bytes

    def die_while_saving(path, data):
        if killed.record.step < 2:
            return save(path, data)
        save(path, data[:1000])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(type(tmp_path), "write_bytes", die_while_saving)
        killed.train()
    monkeypatch.undo()

    resumed = Run([few], tmp_path / "killed", {}, resume=True, device="cpu")
    assert resumed.record.step == 1
    resumed.train()
    assert resumed.record == whole.record
    weights = [
        Checkpoint.load(tmp_path / name / CHECKPOINT).weights for name in ("whole", "killed")
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_run_is_neither_overwritten_nor_resumed_as_another(few, tmp_path):
    Run([few], tmp_path, SMALL, device="cpu").checkpoint().save(tmp_path / CHECKPOINT)
    with pytest.raises(OptionError, match="pass --resume"):
        Run([few], tmp_path, SMALL)
    with pytest.raises(OptionError, match="the run has batch 2"):
        Run([few], tmp_path, {"batch": 4}, resume=True)
    with pytest.raises(DatasetError, match="this data has 8"):
        Run([few, few], tmp_path, {}, resume=True)
