import shutil

import numpy as np
import pytest
import torch

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_models.datasets import Dataset, Sample, read_photos
from lookonce_models.errors import DatasetError, ModelError, OptionError
from lookonce_models.evaluation.runner import detect_all
from lookonce_models.labels import VOC
from lookonce_models.pipeline import Pipeline
from lookonce_trainer import run as run_module
from lookonce_trainer.grid import IGNORED
from lookonce_trainer.outputs import calibration_photos
from lookonce_trainer.resuming import recipe_for
from lookonce_trainer.run import CHECKPOINT, Run
from lookonce_trainer.teaching import ask_teacher, with_answers, without_classes
from lookonce_trainer.torch_backend import TorchBackend
from tests.support import cli
from tests.trainer.shapes import SMALL, write_shapes

LEFT, RIGHT, BELOW = [0, 0, 10, 10], [20, 0, 30, 10], [0, 20, 10, 30]
KEEP = {"start": "default", "keep_classes": True, "size": 128, "batch": 2, "epochs": 2}


def sample(*boxes):
    count = len(boxes)
    xyxy = np.float32(boxes).reshape(-1, 4)
    return Sample(None, 100, 100, xyxy, np.full(count, 9), np.zeros(count, bool))


def classes_by_photo(samples, labels):
    return {each.path.stem: {labels[i] for i in each.class_id} for each in samples}


def test_a_sure_box_is_a_label_and_an_unsure_one_is_ignored():
    answers = np.float32([[1, *LEFT, 0.9, 3], [1, *RIGHT, 0.3, 4], [1, *LEFT, 0.3, 5]])
    before, taught, after = with_answers([sample()] * 3, answers, sure=0.5)
    assert (taught.xyxy.tolist(), taught.class_id.tolist()) == ([LEFT], [3])
    assert [(class_id, box.tolist()) for class_id, box in taught.ignored] == [(4, RIGHT)]
    assert (len(before.xyxy), len(after.xyxy), before.ignored, after.ignored) == (0, 0, (), ())


def test_the_teacher_never_overrules_a_label():
    answers = np.float32([[0, *LEFT, 0.9, 3], [0, *LEFT, 0.3, 4], [0, *BELOW, 0.9, 3]])
    [taught] = with_answers([sample(LEFT)], answers, sure=0.5)
    assert (taught.xyxy.tolist(), taught.class_id.tolist()) == ([LEFT, BELOW], [9, 3])
    assert not taught.ignored


def test_the_teacher_adds_no_object_of_a_class_that_the_data_labels():
    answers = np.float32([[0, *LEFT, 0.9, 3], [1, *LEFT, 0.9, 3], [1, *RIGHT, 0.9, 4]])
    assert without_classes(answers, [3], first_image=1)[:, [0, 6]].tolist() == [[0, 3], [1, 4]]


def test_background_is_labelled_but_empty_photos_are_not(few, photos, tmp_path):
    run = Run([few], tmp_path, KEEP, background=[photos], empty=[photos], device="cpu")
    assert run.card.labels == (*VOC, "disc", "square", "wedge")
    background = run.learner.batches.background
    assert {path.parent for path in calibration_photos(run.learner.batches)} == {
        few / "train",
        photos,
    }
    half = len(background) // 2
    found = classes_by_photo(background[:half], run.card.labels)
    assert ("cat" in found["cat"], "motorbike" in found["motorbike"]) == (True, True)
    assert not any(len(each.xyxy) or each.ignored for each in background[half:])


@pytest.mark.parametrize("names", ["sticker\n", "sticker\nmotorbike\n"])
def test_kept_classes_are_labelled_in_the_datas_own_images(names, photos, tmp_path):
    (data := tmp_path / "data").mkdir()
    shutil.copy(photos / "motorbike.jpg", data)
    (data / "classes.txt").write_text(names)
    (data / "motorbike.txt").write_text("0 0.1 0.1 0.1 0.1\n")
    run = Run([data], tmp_path, KEEP, background=[photos], device="cpu")
    found = classes_by_photo(run.learner.batches.samples, run.card.labels)
    assert found["motorbike"] >= {"sticker", "motorbike"}


def test_new_classes_are_learnt_and_the_old_ones_kept(photos, shared, tmp_path):
    data = write_shapes(tmp_path / "shapes", {"train": 48, "val": 18})
    settings = KEEP | {
        "size": 192,
        "batch": 8,
        "epochs": 8,
        "check_every": 8,
        "background_ratio": 1,
    }
    background = [shared / "VOC2007-sample"]
    run = Run([data], tmp_path, settings, background=background, device="cpu")
    run.train()
    assert ["map" in row for row in run.record.history] == [False] * 7 + [True]
    assert run.record.history[-1]["map"] > 35
    pipeline = Pipeline(run.card, TorchBackend(run.learner.average, "cpu"))
    unseen = Dataset(run.card.labels, read_photos(photos))
    best = [run.card.labels[each.class_id[0]] for each in detect_all(unseen, pipeline)]
    assert best == ["cat", "motorbike", "person"]


def test_a_batch_has_its_share_of_background(few, photos, tmp_path):
    settings = KEEP | {"batch": 4, "background_ratio": 2, "teacher_confidence": 1, "mosaic": 0}
    run = Run([few], tmp_path, settings, background=[photos], device="cpu")
    images, objects = run.learner.batches[0]
    assert len(images) == 12
    assert (objects[:4, :, 4] >= len(VOC)).any(dim=1).all()
    assert (objects[4:, :, 4] < 0).all()
    assert (objects[4:, :, 4] == IGNORED).any()


def test_a_resumed_run_neither_asks_the_teacher_again_nor_changes(
    few, photos, tmp_path, monkeypatch
):
    whole = Run([few], tmp_path / "whole", KEEP, background=[photos], device="cpu")
    whole.checkpoint().save(tmp_path / "resumed" / CHECKPOINT)
    monkeypatch.delattr(run_module, "ask_teacher")
    with pytest.raises(DatasetError, match="has 3 background and empty photos; got 6"):
        Run([few], tmp_path / "resumed", {}, background=[photos] * 2, resume=True)
    resumed = Run([few], tmp_path / "resumed", {}, background=[photos], resume=True, device="cpu")
    for run in (whole, resumed):
        run.train()
    assert whole.record.history == resumed.record.history
    assert whole.record.history[0]["imitation"] > 0


def test_a_distilled_network_starts_with_the_head_that_it_imitates(few, tmp_path):
    large = Run([few], tmp_path, SMALL | {"seed": 1}, device="cpu")
    large.checkpoint().save(path := tmp_path / "large.safetensors")
    settings = SMALL | {
        "network": "mobilenetv4_conv_small",
        "light_stem": True,
        "distil": str(path),
    }
    small = Run([few], tmp_path / "small", settings, device="cpu")
    heads = (run.learner.network.trunk.state_dict() for run in (small, large))
    torch.testing.assert_close(*heads)
    small.checkpoint().save(tmp_path / "small" / CHECKPOINT)

    resumed = Run([few], tmp_path / "small", {}, resume=True, device="cpu")
    resumed.train()
    assert {"features", "imitation"} <= resumed.record.history[0].keys()
    saved = Checkpoint.load(tmp_path / "small" / CHECKPOINT)
    assert saved.network().backbone.conv_stem.light[0][0].stride == (4, 4)
    with pytest.raises(OptionError, match=r"--distil imitates .* --boxes must be its 2; got 3"):
        Run([few], tmp_path / "other", settings | {"boxes": 3})


def test_what_cannot_be_taught_says_so(few, photos, tmp_path):
    with pytest.raises(OptionError, match="--keep-classes needs a trained model"):
        Run([few], tmp_path, {"keep_classes": True})
    with pytest.raises(OptionError, match="--keep-classes needs --background"):
        Run([few], tmp_path, KEEP)
    with pytest.raises(OptionError, match="cannot take --distil"):
        Run([few], tmp_path, KEEP | {"distil": "default"}, background=[photos])
    with pytest.raises(OptionError, match="knows none of disc, square, wedge"):
        Run([few], tmp_path, SMALL | {"teacher": "default"}, background=[photos])
    with pytest.raises(DatasetError, match="holds no images"):
        Run([few], tmp_path, SMALL, background=[tmp_path])
    (tmp_path / "cut.jpg").write_bytes((photos / "motorbike.jpg").read_bytes()[:3000])
    with pytest.raises(DatasetError, match=r"cut\.jpg"):
        Run([few], tmp_path, SMALL, empty=[tmp_path])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"boxes": 3}, "--keep-classes imitates default, so --boxes must be its 2; got 3"),
        ({"light_stem": True}, "--light-stem needs"),
        ({"shrink": 0.1}, "cannot shrink below"),
    ],
)
def test_what_cannot_be_is_refused_before_the_labelling(
    few, tmp_path, monkeypatch, settings, cause
):
    monkeypatch.setattr(run_module, "ask_teacher", None)
    with pytest.raises(OptionError, match=cause):
        Run([few], tmp_path, KEEP | settings, background=[few], device="cpu")


def test_the_teacher_reports_down_to_where_it_is_unsure(photos):
    recipe = recipe_for({"teacher_confidence": 0.01}, None)
    scores = ask_teacher(Dataset(VOC, read_photos(photos)), recipe, "cpu")[:, 5]
    assert 0.003 <= scores.min() < 0.01


def test_a_flag_takes_several_folders(monkeypatch):
    def run(data, *_, background, empty, **__):
        given.extend(" ".join(map(str, each)) for each in (data, background, empty))
        raise SystemExit

    given = []
    monkeypatch.setattr(run_module, "Run", run)
    flags = "--background a b --data=c d --resume --empty e f --background g --data h --out i"
    cli("train", *flags.split())
    assert given == ["c d h", "a b g", "e f"]
    assert cli("train", *flags.split(), "stray").exit_code == 2


def test_a_run_says_when_its_check_means_nothing(few, tmp_path, caplog):
    Run([few], tmp_path, SMALL, device="cpu")
    assert "No image is held out" in caplog.text
    Run([few], tmp_path, SMALL | {"holdout": 0.25}, device="cpu")
    assert "too few for a score to mean anything" in caplog.text


def test_the_teachers_boxes_are_not_resumed_on_other_photos(few, photos, tmp_path):
    folders = [shutil.copytree(photos, tmp_path / "moved"), few]
    run = Run([few], tmp_path, SMALL, background=[photos, few], device="cpu")
    run.checkpoint().save(tmp_path / CHECKPOINT)
    Run([few], tmp_path, {}, background=folders, resume=True, device="cpu")
    with pytest.raises(DatasetError, match="labelled other photos"):
        Run([few], tmp_path, {}, background=folders[::-1], resume=True)
    with pytest.raises(DatasetError, match="labelled other photos"):
        Run([few], tmp_path, {}, background=[photos], empty=[few], resume=True)


def test_a_flag_that_would_do_nothing_is_refused(few, photos, tmp_path):
    with pytest.raises(OptionError, match="--teacher needs --background"):
        Run([few], tmp_path, SMALL | {"teacher": "default"}, empty=[photos])
    for flag in ("background", "empty"):
        with pytest.raises(OptionError, match="need a --background-ratio over 0"):
            Run([few], tmp_path, SMALL | {"background_ratio": 0}, **{flag: [photos]})


def test_a_run_names_a_class_that_its_check_never_sees(tmp_path, caplog):
    data = write_shapes(tmp_path / "shapes", {"train": 3, "val": 2})
    Run([data], tmp_path, SMALL, device="cpu")
    assert "show disc (1), square (1), wedge (0)." in caplog.text


def test_the_background_ratios_default_follows_keep_classes_and_joins_no_error():
    given = ({}, KEEP, KEEP | {"background_ratio": 1})
    assert [recipe_for(each, None).background_ratio for each in given] == [0.5, 2, 1]
    with pytest.raises(OptionError, match=r"^shrink: Input should be less than 1$"):
        recipe_for({"shrink": 2}, None)


def test_a_teacher_without_class_names_gets_no_advice_meant_for_serve(few, shared, tmp_path):
    settings = SMALL | {"teacher": str(shared / "reference/onnx/yolox-nano.onnx")}
    with pytest.raises(ModelError, match=r"its 80 classes, so it cannot be a --teacher$"):
        Run([few], tmp_path, settings, background=[few], device="cpu")


def test_a_kept_class_that_the_data_labels_is_left_to_the_data(photos, tmp_path):
    (data := tmp_path / "data").mkdir()
    shutil.copy(photos / "motorbike.jpg", data)
    (data / "classes.txt").write_text("motorbike\n")
    (data / "motorbike.txt").write_text("0 0.1 0.1 0.1 0.1\n")
    run = Run([data], tmp_path, KEEP, background=[photos], device="cpu")
    [taught] = run.learner.batches.samples
    assert run.card.labels == VOC
    assert taught.class_id.tolist().count(VOC.index("motorbike")) == 1


def test_keeping_classes_holds_the_old_features_and_statistics(few, photos, tmp_path):
    run = Run([few], tmp_path, KEEP | {"epochs": 1}, background=[photos], device="cpu")
    before = [each.clone() for each in run.learner.network.buffers()]
    run.train()
    torch.testing.assert_close(list(run.learner.network.buffers()), before)
    assert run.record.history[0]["features"] > 0
