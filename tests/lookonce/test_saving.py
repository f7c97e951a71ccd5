import csv
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

from lookonce_models.datasets import find_splits, merge, read_dataset
from lookonce_models.errors import OptionError
from tests.graphs import brightness_model, constant_model
from tests.support import ROOT, cli, cli_process, encoded, exif, lacking, stored_as
from tests.videos import write_video


@pytest.fixture(scope="module")
def folder(photos, cat, tmp_path_factory):
    """Names that collide or mislead, a turned photo, one with nothing in it, and a video."""
    folder = tmp_path_factory.mktemp("unlabelled")
    (folder / "train").mkdir()
    shutil.copy(photos / "person.jpg", folder / "train/a.b.jpg")
    shutil.copy(photos / "motorbike.jpg", folder / "classes.jpg")
    shutil.copy(photos / "cat.jpg", folder / "#1 cat.jpg")
    (folder / "A.b.JPG").write_bytes(encoded(stored_as(cat, 6), exif=exif(6)))
    Image.new("RGB", (64, 48), "grey").save(folder / "é & <x>\n.png")
    write_video(folder / "clip.mp4", [np.asarray(cat)[:, :450]] * 2)
    return folder


def save(form, source, out, *flags):
    run = cli("detect", source, "--json", "--save", form, "--out", out, *flags)
    assert run.exit_code == 0, run.stderr
    return [json.loads(line) for line in run.stdout.splitlines()]


def objects_in(reply):
    return [(each["label"], *each["box"].values()) for each in reply["detections"]]


@pytest.mark.parametrize(("form", "error"), [("coco", 0.01), ("yolo", 0.01), ("voc", 0.5)])
def test_our_readers_get_the_same_boxes_back(folder, tmp_path, form, error):
    printed = list(map(objects_in, save(form, folder, tmp_path)))
    dataset = merge([read_dataset(tmp_path, [each], decode=True) for each in find_splits(tmp_path)])
    read = [
        [
            (dataset.labels[class_id], *box)
            for class_id, box in zip(each.class_id, each.xyxy.round(2).tolist(), strict=True)
        ]
        for each in dataset.samples
    ]
    assert len(read) == 7
    assert all(Image.open(each.path).size == (each.width, each.height) for each in dataset.samples)
    assert_same_images(read, printed, error)


def assert_same_images(read, printed, error, reader=""):
    read = [sorted(map(tuple, objects)) for objects in read]
    for objects in printed:
        wanted = [pytest.approx(each, abs=error) for each in sorted(objects)]
        assert wanted in read, reader
        read.remove(wanted)
    assert not read, reader


def test_other_tools_get_the_same_boxes_back(folder, tmp_path):
    readers = Path(os.environ.get("LOOKONCE_TEST_READERS", ROOT / ".tools/readers"))
    if not (readers / "datumaro").is_dir():
        lacking(f"the packages of tests/readers.txt in {readers}")
    # A model whose classes are not VOC's, and a choice of them that leaves gaps in the ids.
    rows = [[[8, 8, 40, 40, 0.9, 1], [20, 24, 60, 44, 0.8, 3], [1, 1, 9, 9, 0.7, 2]]]
    names = {"names": "['a', 'vélo', 'b', 'sign: stop']", "end2end": "True"}
    model = constant_model(tmp_path / "a.onnx", rows, metadata=names)
    for form in ("coco", "voc", "yolo"):
        replies = save(form, folder, tmp_path / form, "--model", model, "--classes", "3,1")
    # Ultralytics would otherwise look for the internet, and fetch these fonts.
    (settings := tmp_path / "Ultralytics").mkdir()
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (settings / font).touch()
    env = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("other_readers.py"), tmp_path]
    output = subprocess.check_output(command, env=os.environ | env | {"PYTHONPATH": str(readers)})
    read = json.loads(output.splitlines()[-1])
    assert len(read) == 7
    for reader, images in read.items():
        # They differ over whether VOC's pixels count from 1.
        error = 1.51 if "voc" in reader else 0.01
        assert_same_images(images, map(objects_in, replies), error, reader)


def test_a_yolo_set_has_a_val_of_its_own_and_only_the_chosen_classes(tmp_path, free_model):
    (source := tmp_path / "in").mkdir()
    for number in range(10):
        Image.new("RGB", (32, 32)).save(source / f"{number}.png")
    write_video(source / "clip.mp4", [np.zeros((32, 32, 3), np.uint8)] * 10)
    save("yolo", source, out := tmp_path / "out", "--model", free_model, "--classes", "dog,car")
    train, val = (read_dataset(out, [split]) for split in ("train", "val"))
    names = [{each.path.stem for each in split.samples} for split in (train, val)]
    assert (len(names[0] - names[1]), names[1]) == (16, {"1", "6", "clip-000008", "clip-000009"})
    assert (len(names[0]), train.labels, set(val.samples[0].class_id)) == (
        16,
        ("car", "dog"),
        {0, 1},
    )
    assert (out / "labels/classes.txt").read_text() == "car\ndog\n"

    save("yolo", source / "0.png", one := tmp_path / "one", "--model", free_model)
    assert yaml.safe_load((one / "data.yaml").read_text())["val"] is None
    assert (
        json.loads(cli("eval", "--data", one, "--model", free_model, "--json").stdout)["map"] == 100
    )


@pytest.mark.parametrize("form", ["coco", "csv"])
def test_a_full_disk_leaves_no_part_of_a_file(tmp_path, free_model, form):
    (source := tmp_path / "in").mkdir()
    for number in range(30):
        Image.new("RGB", (32, 32)).save(source / f"{number}.png")
    run = cli_process(
        *("detect", source, "--model", free_model, "--device", "cpu", "--save", form),
        *("--out", out := tmp_path / "out"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert (run.returncode, "File too large" in run.stderr) == (1, True)
    left = [each for each in out.rglob("*") if each.is_file() and each.suffix != ".png"]
    assert [each.name for each in left] == ["detections.csv"] * (form == "csv")
    for table in left:
        text = table.read_text()
        assert (text[-1], text.count("\n") % 3) == ("\n", 1)


def test_pycocotools_reads_what_a_server_found(photos, tmp_path, server):
    replies = save("coco", photos, tmp_path, "--server", server.url, "--max-detections", 1)
    coco = COCO(tmp_path / "annotations/instances_default.json")
    for reply, image_id in zip(replies, coco.getImgIds(), strict=True):
        [found] = coco.loadAnns(coco.getAnnIds(image_id))
        x, y, width, height = found["bbox"]
        read = coco.cats[found["category_id"]]["name"], x, y, x + width, y + height
        assert [pytest.approx(read)] == objects_in(reply)
        assert found["segmentation"] == []  # Some releases of datumaro require it.
    assert len(coco.cats) == 20


def test_labels_and_names_stay_text_and_stay_inside_the_folder(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = brightness_model(
        tmp_path / "a.onnx", metadata={"names": "{0: '=a,\"b\"/../..', 1: 'c'}"}
    )
    shutil.copy(photos / "cat.jpg", "@cat.jpg")
    [reply] = save("csv", "@cat.jpg", "table", "--model", model)
    with (tmp_path / "table/detections.csv").open(newline="", encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert (tmp_path / "table/detections.csv").read_bytes().startswith(b"\xef\xbb\xbfsource,")
    assert (row["source"], row["label"]) == ("'@cat.jpg", '\'=a,"b"/../..')
    assert float(row["x2"]) == reply["detections"][0]["box"]["x2"]

    save("crops", "@cat.jpg", "crops", "--model", model)
    [crop] = (tmp_path / "crops").glob("*/@cat_1.jpg")
    _, x1, y1, x2, y2 = objects_in(reply)[0]
    assert Image.open(crop).size == pytest.approx((x2 - x1, y2 - y1), abs=2)


def test_earlier_labels_are_never_overwritten(photos, tmp_path, free_model):
    assert cli("detect", "typo.jpg", "--save", "yolo", "--out", tmp_path).exit_code == 1
    save("yolo", photos, tmp_path, "--model", free_model)
    with pytest.raises(OptionError, match="new or empty"):
        save("yolo", photos, tmp_path, "--model", free_model)
