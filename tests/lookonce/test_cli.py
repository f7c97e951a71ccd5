import json
import os
import shutil
from collections import Counter
from importlib.metadata import version
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from lookonce import Result
from lookonce.sources import find_sources
from lookonce_models.errors import OptionError
from lookonce_models.pipeline import Pipeline
from tests.graphs import TWO, constant_model
from tests.support import cli, cli_process
from tests.videos import pixels_of, write_video


def replies(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


@pytest.mark.parametrize("remote", [False, True])
def test_a_bad_file_is_reported_and_the_rest_go_on(photos, tmp_path, server, expected, remote):
    folder = shutil.copytree(photos, tmp_path / "in")
    (folder / "broken.jpg").write_text("nonsense")
    (folder / "notes.txt").write_text("no image")
    where = ["--server", server.url] if remote else ["--device", "cpu"]
    run = cli("detect", folder, "--json", "--out", tmp_path / "out", *where)
    assert run.exit_code == 1
    assert "broken.jpg: the data is not a readable image" in run.stderr
    assert [reply["detections"][0]["label"] for reply in replies(run)] == [
        "cat",
        "motorbike",
        "person",
    ]
    assert Result(**replies(run)[1]).detections == expected.detections
    copies = [Image.open(path).size for path in sorted((tmp_path / "out").iterdir())]
    assert copies == [Image.open(path).size for path in sorted(photos.iterdir())]


def test_the_table(photos):
    run = cli("detect", photos / "cat.jpg", photos / "person.jpg", "--classes", "cat")
    heading, cat, *_, person = run.stdout.splitlines()
    assert (heading.split()[1], cat.split()[1], person.split()[1]) == ("label", "cat", "(nothing)")
    assert run.exit_code == 0


def test_the_version():
    assert cli("--version").stdout == f"lookonce {version('lookonce')}\n"


def test_help_describes_each_command_to_a_user():
    assert "Write a model as an ONNX file" in cli("--help").stdout


def test_eval_scores_a_set_of_only_train_and_runs_each_image_once(tmp_path, monkeypatch, caplog):
    rows = [[[8, 8, 40, 40, 0.9, 1], [8, 8, 40, 40, 0.8, 0]]]
    model = constant_model(tmp_path / "x.onnx", rows, metadata=TWO | {"end2end": "True"})
    (train := tmp_path / "set/train").mkdir(parents=True)
    (train.parent / "data.yaml").write_text("train: train\nnames: [a, b]")
    for name, labels in {"full": "0 0.375 0.375 0.5 0.5", "empty": ""}.items():
        Image.new("RGB", (64, 64)).save(train / f"{name}.png")
        (train / f"{name}.txt").write_text(labels)
    runs, run = [], Pipeline.run
    monkeypatch.setattr(Pipeline, "run", lambda *given: runs.append(given[1].stem) or run(*given))
    flags = "eval", "--data", train.parent, "--model", model, "--json"

    [report] = replies(cli(*flags))
    assert (sorted(runs), report["false_alarms"][0]["boxes"]) == (["empty", "full"], 2)
    assert "its split 'train' is scored" in caplog.text
    [across] = replies(cli(*flags, "--agnostic-nms", "--empty", train, train))
    assert (across["empty_images"], across["false_alarms"][0]["boxes"]) == (5, 5)
    assert report["ap"]["a"] > across["ap"]["a"] == 0


def test_a_photo_loads_neither_httpx_nor_ffmpeg(photos):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    run = cli_process("detect", photos / "cat.jpg", env=env)
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert (run.returncode, loaded & {"onnxruntime", "httpx", "av"}) == (0, {"onnxruntime"})


def test_no_input_is_ever_overwritten(photos, tmp_path):
    (tmp_path / "link").symlink_to(photos)
    nested = shutil.copytree(photos, shutil.copytree(photos, tmp_path / "trip") / "day 2")
    cases = [(photos, photos), (photos / "cat.jpg", tmp_path / "link"), (nested.parent, nested)]
    for source, out in cases:
        with pytest.raises(OptionError, match="would overwrite the input"):
            cli("detect", source, "--out", out)


def test_every_input_gets_a_copy_of_its_own(tmp_path):
    inputs = find_sources(
        ["a/x.jpg", "b/X.jpg", "x.heic", "x.mov", "0", "rtsp://me:pw@cam/1"], tmp_path
    )
    assert [each.target.name for each in inputs] == [
        "x.jpg", "X-2.jpg", "x.heic.jpg", "x.mov.mp4", "camera-0.mp4", "stream.mp4",
    ]  # fmt: skip
    assert inputs[-1].name == "rtsp://cam"


@pytest.mark.parametrize(
    ("clip", "frames", "label"),
    [
        ("one-by-one-person-detection", (60, 110, 2), "person"),
        ("car-detection", (328, 346, 2), "car"),
    ],
)
def test_a_video_is_tracked_and_annotated(shared, tmp_path, clip, frames, label):
    kept = list(islice(pixels_of(shared / f"video/{clip}.mp4"), *frames))
    write_video(tmp_path / "clip.mp4", kept, [number / 5 for number in range(len(kept))])
    flags = ["--classes", label]
    found = replies(
        cli("detect", tmp_path / "clip.mp4", "--track", "--json", "--out", tmp_path / "o", *flags)
    )
    assert [reply["frame"] for reply in found] == list(range(len(kept)))
    ids = Counter(each.get("track_id") for reply in found for each in reply["detections"][:1])
    assert ids.most_common(1)[0][0] == 1
    assert ids[1] >= len(kept) / 2
    annotated = list(pixels_of(tmp_path / "o/clip.mp4"))
    assert np.shape(annotated) == np.shape(kept)


def test_a_video_that_is_cut_short_and_an_empty_folder_are_reported(tmp_path, free_model):
    path, noise = tmp_path / "a.avi", np.random.default_rng(0).integers(256, size=(12, 96, 96, 3))
    write_video(path, np.uint8(noise), codec="mpeg4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    (tmp_path / "empty").mkdir()
    run = cli("detect", tmp_path / "empty", path, "--json", "--model", free_model)
    assert "holds no images" in run.stderr
    assert f"cut short, after {len(replies(run))} frames" in run.stderr
    assert run.exit_code == 1


def test_errors_are_one_line(tmp_path):
    (tmp_path / "a.mp4").write_text("nonsense")
    for arguments, cause in [
        (["detect", tmp_path / "a.mp4"], "cannot be opened as a video"),
        (["eval", "--data", tmp_path], "holds no labels"),
    ]:
        run = cli_process(*arguments)
        [line] = run.stderr.splitlines()
        assert (run.returncode, line[:7], cause in line) == (1, "error: ", True)


def test_eval_scores_the_embedded_model(shared, tmp_path):
    flags = ["--json", "--coco", "--plot", tmp_path / "pr.png"]
    [report] = replies(cli("eval", "--data", shared / "VOC2007-sample", *flags))
    assert (report["images"], len(report["ap"])) == (496, 20)
    assert report["map"] > 66
    assert sum(report["errors"].values()) == pytest.approx(100, abs=0.1)
    assert report["coco"]["ap"] < report["coco"]["ap50"]
    assert Image.open(tmp_path / "pr.png").format == "PNG"


def test_eval_matches_a_coco_models_classes_by_name(shared, tmp_path):
    sample = shared / "VOC2007-sample"
    for name in (sample / "ImageSets/Main/test.txt").read_text().split()[:40]:
        shutil.copy(sample / f"Annotations/{name}.xml", tmp_path)
        shutil.copy(sample / f"JPEGImages/{name}.jpg", tmp_path)
    model = ["--model", shared / "reference/onnx/yolox-nano.onnx"]
    [report] = replies(cli("eval", "--data", tmp_path, *model, "--labels", "coco", "--json"))
    assert report["map"] > 60
    assert min(report["ap"][name] for name in {"aeroplane", "tvmonitor"} & set(report["ap"])) > 0
