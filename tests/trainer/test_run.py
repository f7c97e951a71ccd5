import csv
import json
import shutil

import pytest
import torch
from PIL import Image

from lookonce import Detector
from lookonce_exporter import export
from lookonce_exporter.checkpoints import Checkpoint
from lookonce_models.datasets.held_out import read_for_scoring
from lookonce_models.errors import DatasetError, OptionError
from lookonce_trainer import run as run_module
from lookonce_trainer.initial_network import initial_network
from lookonce_trainer.outputs import write_outputs
from lookonce_trainer.recipe import Recipe
from lookonce_trainer.run import CHECKPOINT, Run
from tests.support import cli, input_of
from tests.trainer.shapes import SMALL, write_shapes


@pytest.fixture(scope="module")
def fine_tuned(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("fine-tuned")
    data, out = write_shapes(tmp_path / "shapes", {"train": 48, "val": 18}), tmp_path / "run"
    flags = ["--start", "default", "--size", 192, "--batch", 8, "--epochs", 7, "--device", "cpu"]
    cli("train", "--data", data, "--out", out, *flags)
    return data, out


def test_a_fine_tuned_model_leaves_ordinary_photos_alone(fine_tuned, shared):
    data, out = fine_tuned
    flags = ["--data", data, "--model", out / "model.onnx", "--empty", shared / "VOC2007-sample"]
    report = json.loads(cli("eval", *flags, "--json").stdout)
    _, sure = report["false_alarms"]
    assert (report["empty_images"], sure["confidence"]) == (696, 0.5)
    assert sure["images"] < 70
    assert "Images, of 696 with no object" in cli("eval", *flags).stdout


def test_eval_joins_folders_of_empty_photos(photos, few, tmp_path):
    shutil.copy(photos / "cat.jpg", tmp_path)
    (tmp_path / "classes.txt").write_text("cat\n")
    (tmp_path / "cat.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    flags = ["--data", tmp_path, "--device", "cpu", "--json"]
    report = json.loads(cli("eval", *flags, "--empty", photos, "--empty", few).stdout)
    assert report["empty_images"] == 3 + 4


def test_fine_tuning_raises_map_and_ends_with_a_model_to_serve(fine_tuned):
    data, out = fine_tuned
    scores = [float(row["map"]) for row in csv.DictReader((out / "history.csv").open())]
    served = json.loads(cli("eval", "--data", data, "--model", out / "model.onnx", "--json").stdout)
    # So small a run ends anywhere from 75 to 100, with the seed and the processor's rounding.
    assert served["map"] > max(65, scores[0] + 25, scores[-1] - 12)
    card = Detector(out / "model.onnx").card
    assert card.name == out.name
    assert (card.labels, card.grid, card.precision) == (("disc", "square", "wedge"), 3, "int8")
    assert card.training_data.endswith("then shapes (48 images)")
    assert (Image.open(out / "samples.jpg").size, Image.open(out / "curves.png").format) == (
        (1600, 1200),
        "PNG",
    )


def test_known_classes_keep_their_weights(jpeg, detector):
    card, network = initial_network(Recipe(start="default"), ("mug", "motorcycle"))
    with torch.no_grad():
        grid = network.eval()(torch.from_numpy(input_of(detector, jpeg)["images"])[None])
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


def test_more_boxes_begin_as_copies_of_the_old_ones(jpeg, detector):
    decoded = torch.from_numpy(input_of(detector, jpeg)["images"])[None]
    with torch.no_grad():
        two, three = (
            initial_network(Recipe(start="default", boxes=boxes), ("motorbike", "cat"))[1].eval()(
                decoded
            )
            for boxes in (2, 3)
        )
    torch.testing.assert_close(three, two[..., [*range(10), *range(5), 10, 11]])


def test_a_run_whose_int8_fails_leaves_fp32_and_eval_scores_what_it_held_out(
    tmp_path, monkeypatch, caplog
):
    data, out = write_shapes(tmp_path / "shapes", {"train": 8}), tmp_path / "run"
    monkeypatch.setitem(export.TOLERANCES, "int8", -1)
    run = Run([data], out, SMALL | {"epochs": 1, "holdout": 0.25}, device="cpu")
    run.train()
    write_outputs(run)
    assert Detector(out / "model.onnx").card.precision == "fp32"
    assert "model.onnx in fp32" in caplog.text

    for split in (None, "held-out"):
        scored = read_for_scoring(data, split, out / "model.onnx").samples
        assert {each.path for each in scored} == {each.path for each in run.validation.samples}
    data = data.rename(tmp_path / "moved")
    with (data / "data.yaml").open("a") as file:
        file.write("val: train\n")
    report = cli("eval", "--data", data, "--model", out / "model.onnx", "--json").stdout
    assert json.loads(report)["images"] == 2
