"""YOLO: a list of class names, and beside each image or in `labels/` a text file."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lookonce_models.datasets.common import by_split, split_named_in
from lookonce_models.datasets.sample import WHOLE, Entry, Listing, Splits
from lookonce_models.datasets.yolo_rows import read_rows
from lookonce_models.errors import DatasetError
from lookonce_models.imaging.formats import SUFFIXES
from lookonce_models.utils.files import files_under, read_lines

NAME_FILES = ("classes.txt", "obj.names")

log = logging.getLogger("lookonce")


def has_names_at_top(root: Path) -> bool:
    return any((root / name).is_file() for name in (*NAME_FILES, "labels/classes.txt"))


def find_splits(root: Path) -> Splits:
    """Find the splits of a set with no YAML, as labelImg, Label Studio and CVAT's YOLO 1.1 save."""
    files = [path for path in files_under(root, NAME_FILES) if path.name.lower() in NAME_FILES]
    if not files:
        return {}
    labels, splits = _agreed_names(files), by_split(files_under(root, SUFFIXES), root)
    # labelImg saves its labels in any folder that the user picks, with `classes.txt`.
    named = {path.parent: split_named_in(path.relative_to(root)) or WHOLE for path in files}
    found = Splits()
    for split, images in splits.items():
        folders = [folder for folder in named if named[folder] in (split, WHOLE)]
        shared = any(named[folder] == WHOLE for folder in folders)
        others = splits.values() if shared else [images]
        stems = Counter(image.stem for each in others for image in each)
        saved_in = {image: folders for image in images if stems[image.stem] == 1}
        found[split] = partial(read_images, images, labels, saved_in)
    return found


def distinct(names: Sequence[str], path: Path) -> tuple[str, ...]:
    """The class names from the file at `path`. Raises if one is repeated."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DatasetError(f"{path}: two classes are named {repeated[0]}")
    return tuple(names)


def read_images(
    images: list[Path], labels: tuple[str, ...], saved_in: dict[Path, list[Path]]
) -> Listing:
    """Read each image's label file. `saved_in` has, for some images, more folders to look in."""
    places = (_label_places(image, saved_in.get(image, [])) for image in images)
    files = [next(filter(Path.is_file, each), None) for each in places]
    if images and not any(files):
        tried = ", ".join(map(str, _label_places(images[0], saved_in.get(images[0], []))))
        raise DatasetError(f"no image has a label file; for {images[0]}, tried {tried}")
    if unlabelled := files.count(None):
        log.warning("%d of %d images have no label file, so no objects", unlabelled, len(files))
    entries = [
        Entry(image, read_rows(file, len(labels)) if file else [], in_fractions=True)
        for image, file in zip(images, files, strict=True)
    ]
    return labels, entries


def _agreed_names(files: list[Path]) -> tuple[str, ...]:
    """The longest list of names. labelImg appends new classes, so the others must be its start."""
    lists = {path: distinct(read_lines(path), path) for path in files}
    longest = max(files, key=lambda path: len(lists[path]))
    if not lists[longest]:
        raise DatasetError(f"{longest} is empty; expected one class name a line")
    for path, names in lists.items():
        if names != lists[longest][: len(names)]:
            raise DatasetError(f"{path} and {longest} number the classes differently")
    return lists[longest]


def _label_places(image: Path, more_folders: list[Path]) -> list[Path]:
    before, found, after = image.absolute().as_posix().rpartition("/images/")
    twin = [Path(before, "labels", after).parent] if found else []
    folders = dict.fromkeys([*twin, image.parent, *more_folders])
    names = (f"{image.stem}.txt", f"{image.stem}.TXT", f"{image.name}.txt")
    return [folder / name for folder in folders for name in names if name.lower() not in NAME_FILES]
