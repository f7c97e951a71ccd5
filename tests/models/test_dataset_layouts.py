"""Where YOLO's tools put the YAML, the class names and the images."""

import pytest
from PIL import Image

from lookonce_models.datasets import FOR_TRAINING, find_splits, read_dataset
from lookonce_models.errors import DatasetError

ROW, NAMES = "0 .5 .5 .2 .2\n", "names: [dog]\n"
USUAL = "train: images/train\nval: images/val\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes text files, and in each of `folders` a labelled image."""
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")

    def write(files, *folders):
        for folder in folders:
            files = {
                f"{folder}/a.jpg": "",
                f"{folder.replace('images', 'labels')}/a.txt": ROW,
            } | files
        for name, text in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".jpg":
                Image.new("RGB", (100, 80)).save(path)
            else:
                path.write_text(text)
        return tmp_path

    return write


def images(path, split="train"):
    return [sample.path for sample in read_dataset(path, [split]).samples]


@pytest.mark.parametrize(
    ("yaml", "text", "folder"),
    [
        ("p/cfg/x.yaml", "path: datasets/x\n" + USUAL, "p/datasets/x/images/train"),
        ("p/v5/data/x.yaml", "path: ../datasets/x\n" + USUAL, "p/datasets/x/images/train"),
        ("p/u/cfg/x.yaml", "path: x\n" + USUAL, "p/datasets/x/images/train"),
        ("p/x.yaml", "path: sets/x\n" + USUAL, "cwd/sets/x/images/train"),
        ("p/cfg/x.yaml", USUAL, "p/images/train"),
        ("p/cfg/x.yaml", "train: ../train/images", "p/train/images"),
        ("p/x.yaml", "path: /gone/me/sets/x\n" + USUAL, "p/images/train"),
        ("p/data.yaml", "train: ../train/images", "p/train/images"),
        ("p/x.yaml", "path: C:\\Users\\me\\x\n" + USUAL, "p/images/train"),
        ("p/x.yaml", "path: null\n" + USUAL, "p/images/train"),
        ("Pets-1/data.yaml", "train: Pets-1/train/images", "Pets-1/train/images"),
    ],
)
def test_paths_are_read_as_their_tool_means_them(write, yaml, text, folder):
    root = write({yaml: NAMES + text}, folder)
    assert images(root / yaml) == [root / folder / "a.jpg"]
    assert images(root / yaml.split("/")[0]) == [root / folder / "a.jpg"]


def test_an_absolute_path_that_is_right_is_the_only_place(write, tmp_path):
    files = {"p/x.yaml": NAMES + USUAL + f"path: {tmp_path}/disk/p"}
    root = write(files, "disk/p/images/train", "p/images/train", "p/images/val")
    assert list(find_splits(root / "p")) == ["train"]
    assert images(root / "p") == [root / "disk/p/images/train/a.jpg"]


def test_a_set_that_has_moved_is_taken_from_the_yamls_folder_with_a_warning(write, caplog):
    files = {"p/x.yaml": NAMES + "path: /gone/sets/x\n" + USUAL}
    root = write(files, "p/images/train", "p/x/images/train", "p/sets/x/images/train")
    assert images(root / "p") == [root / "p/images/train/a.jpg"]
    assert f"to mean {root}/p/images/train" in caplog.text


@pytest.mark.parametrize(
    ("text", "folders"),
    [
        (USUAL, ["p/images/train", "images/val", "cwd/images/val"]),
        ("path: v2\n" + USUAL, ["p/v2/images/train", "p/images/val"]),
        ("train: ../train/images\nval: ../valid/images", ["p/train/images", "valid/images"]),
        ("train: images\nval: /gone/valid/images", ["p/images"]),
        ("train: images/train\nval: /gone/other/images/val", ["p/images/train", "p/images/val"]),
    ],
)
def test_a_missing_split_is_not_taken_from_elsewhere(write, caplog, text, folders):
    assert list(find_splits(write({"p/data.yaml": NAMES + text}, *folders) / "p")) == ["train"]
    assert "tried" in caplog.text


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        (USUAL, "cwd/images/train"),
        ("path: /gone/x\n" + USUAL, "images/train"),
        ("train: /gone/train/images", "p/images"),
        ("train: /gone/p/train/images", "p/train/images"),
        ("train: /gone/a/images\nval: /gone/b/images", "p/images"),
    ],
)
def test_another_sets_images_are_not_taken(write, text, folder):
    root = write({"p/data.yaml": NAMES + text, "cwd/data.yaml": NAMES + USUAL}, folder)
    with pytest.raises(DatasetError, match=f"does not exist; tried .*({root}/p/|/gone/)"):
        images(root / "p")


@pytest.mark.parametrize("start", ["./", "data/", "p/", ".\\"])
def test_a_list_of_images(write, start):
    files = {"p/data.yaml": NAMES + "train: t.txt", "p/t.txt": f"{start}images/train/a.jpg\n"}
    root = write(files, "p/images/train", "p/images/val")
    assert images(root / "p") == [root / "p/images/train/a.jpg"]


@pytest.mark.parametrize(
    ("text", "labels"),
    [("nc: 2", ("0", "1")), ("nc: 1\nnames:", ("0",)), ("nc: 2\nnames: x.names", ("dog", "cat"))],
)
def test_classes(write, text, labels):
    root = write({"data.yaml": USUAL + text, "x.names": "dog\ncat\n"}, "images/train")
    assert read_dataset(root, FOR_TRAINING).labels == labels


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"data.yaml": USUAL + NAMES + "nc: 2"}, "nc is 2, but names has 1"),
        ({"data.yaml": USUAL}, "expected names or nc"),
        ({"data.yaml": NAMES}, "names no images"),
        ({"x.yaml": USUAL + "names: [dog"}, "x.yaml: .*line 3"),
        ({"data.yaml": USUAL + "names: x.names"}, "x.names does not exist; tried"),
        ({"a.yaml": USUAL + NAMES, "b.yaml": USUAL + NAMES}, "name one"),
        ({"classes.txt": "dog\ncat", "labels/train/classes.txt": "cat"}, "differently"),
        ({"data.yaml": NAMES + "train: b/images", "b/images/c.jpg": ""}, "tried .*b/labels/c.txt"),
    ],
)
def test_errors_name_their_cause(write, files, cause):
    with pytest.raises(DatasetError, match=cause):
        read_dataset(write(files, "images/train"), FOR_TRAINING)


@pytest.mark.parametrize("described", [{"classes.txt": "dog"}, {"x.yml": NAMES + USUAL}])
@pytest.mark.parametrize("text", ["", "services: {}", "nc: 80", "val: true", "a: {{", "- a"])
def test_other_programs_files_are_ignored(write, described, text):
    root = write(described | {"data.yaml": text}, "images/train")
    assert read_dataset(root, FOR_TRAINING).labels == ("dog",)


def test_labelimg_keeps_a_growing_class_list_beside_the_labels(write):
    files = {"labels/train/classes.txt": "dog", "labels/val/classes.txt": "dog\ncat"}
    others = {"images/train/classes.jpg": "", "notes.json": "{}"}
    dataset = read_dataset(write(files | others, "images/train", "images/val"), FOR_TRAINING)
    assert dataset.labels == ("dog", "cat")
    assert [len(sample.xyxy) for sample in dataset.samples] == [1, 0]


def test_labelimg_saves_in_any_folder_but_namesakes_share_no_labels(write):
    root = write({"out/classes.txt": "dog", "out/a.txt": ROW, "photos/train/a.jpg": ""})
    assert images(root) == [root / "photos/train/a.jpg"]
    with pytest.raises(DatasetError, match="no image has a label file"):
        images(write({"photos/val/a.jpg": ""}))


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("path: x\ntrain: images/train", "datasets/x/images/train"),
        ("train: p/train/images", "p/train/images"),
        ("train: ../train/images", "p/train/images"),
    ],
)
def test_an_absolute_split_does_not_choose_the_layout(write, tmp_path, text, folder):
    files = {"p/data.yaml": f"{NAMES}{text}\nval: {tmp_path}/disk/images/val"}
    root = write(files, folder, "disk/images/val")
    assert images(root / "p") == [root / folder / "a.jpg"]
    assert images(root / "p", "val") == [root / "disk/images/val/a.jpg"]


@pytest.mark.parametrize(("val", "folder"), [("own/images", "p/own"), ("../own/images", "own")])
def test_a_roboflow_export_may_have_a_split_of_its_users(write, val, folder):
    files = {"p/data.yaml": f"{NAMES}train: ../train/images\nval: {val}"}
    root = write(files, "p/train/images", "train/images", "p/own/images", "own/images")
    assert images(root / "p") == [root / "p/train/images/a.jpg"]
    assert images(root / "p", "val") == [root / folder / "images/a.jpg"]


def test_a_set_whose_path_is_there_has_not_moved(write):
    root = write({"p/data.yaml": NAMES + "path: v2\n" + USUAL, "p/v2/x": ""}, "p/images/train")
    with pytest.raises(DatasetError, match="does not exist; tried"):
        images(root / "p")
