import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from lookonce_models.datasets import FOR_TESTING, read_dataset
from lookonce_models.errors import OptionError
from tests.graphs import brightness_model
from tests.support import cli, encoded, exif, stored_as
from tests.videos import write_video


@pytest.fixture(scope="module")
def folder(photos, cat, tmp_path_factory):
    """Names that collide or mislead, a turned photo, one with nothing in it, and a video."""
    folder = tmp_path_factory.mktemp("unlabelled")
    (folder / "train").mkdir()
    shutil.copy(photos / "person.jpg", folder / "train/a.b.jpg")
    shutil.copy(photos / "motorbike.jpg", folder / "classes.jpg")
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
    dataset = read_dataset(tmp_path, FOR_TESTING, decode=True)
    read = [
        [
            (dataset.labels[class_id], *box)
            for class_id, box in zip(each.class_id, each.xyxy.round(2).tolist(), strict=True)
        ]
        for each in dataset.samples
    ]
    assert len(read) == 6
    assert all(Image.open(each.path).size == (each.width, each.height) for each in dataset.samples)
    for theirs in printed:
        read.remove([pytest.approx(each, abs=error) for each in theirs])
    assert not read


def test_pycocotools_reads_what_a_server_found(photos, tmp_path, server):
    replies = save("coco", photos, tmp_path, "--server", server.url, "--max-detections", 1)
    coco = COCO(tmp_path / "annotations.json")
    for reply, image_id in zip(replies, coco.getImgIds(), strict=True):
        [found] = coco.loadAnns(coco.getAnnIds(image_id))
        x, y, width, height = found["bbox"]
        read = coco.cats[found["category_id"]]["name"], x, y, x + width, y + height
        assert [pytest.approx(read)] == objects_in(reply)
    assert len(coco.cats) == 20


def test_labels_and_names_stay_text_and_stay_inside_the_folder(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = brightness_model(
        tmp_path / "a.onnx", metadata={"names": "{0: '=a,\"b\"/../..', 1: 'c'}"}
    )
    shutil.copy(photos / "cat.jpg", "@cat.jpg")
    [reply] = save("csv", "@cat.jpg", "table", "--model", model)
    with (tmp_path / "table/detections.csv").open(newline="") as file:
        [row] = csv.DictReader(file)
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
