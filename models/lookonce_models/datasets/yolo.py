"""YOLO: a list of class names, and for each image a text file with a row for each object."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lookonce_models.datasets.common import by_split, number, split_named_in
from lookonce_models.datasets.sample import WHOLE, Annotation, Entry, Listing, Splits
from lookonce_models.errors import DatasetError
from lookonce_models.imaging.formats import SUFFIXES
from lookonce_models.utils.files import files_under, read_lines, read_text

NAME_FILES = ("classes.txt", "obj.names")
# Past this, a value is no fraction that slipped over the edge: the file is in pixels or percent.
MAX_FRACTION = 1.5
# A tracker's box can reach a little past the edge of the image.
MAX_OVERHANG = 0.1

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


def read_rows(path: Path, classes: int) -> list[Annotation]:
    """The objects, in fractions of the image."""
    rows = {}
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        where = f"{path}:{line_number}"
        if line.strip():
            rows[where] = [number(field, where) for field in line.split()]
    tracked = any(_is_tracked_box(row[1:]) for row in rows.values())
    polygons = any(_is_polygon(row[1:]) for row in rows.values())

    annotations = []
    for where, (class_id, *values) in rows.items():
        if _is_box(values, where, tracked, polygons):
            values = values[:4]
            xyxy = _corners(values)
        else:
            xyxy = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
        if not (class_id.is_integer() and 0 <= class_id < classes):
            raise DatasetError(f"{where}: expected a class of 0 to {classes - 1}; got {class_id:g}")
        if max(values) > MAX_FRACTION:
            raise DatasetError(f"{where}: expected fractions of the image; got {max(values):g}")
        annotations.append(Annotation(where, int(class_id), xyxy))
    return annotations


def _is_box(values: list[float], where: str, tracked: bool, polygons: bool) -> bool:
    """Whether a row is a box. `tracked` and `polygons` say which kinds the file is sure to have."""
    if len(values) == 4 or _is_tracked_box(values):
        return True
    if len(values) == 5 and (0 <= values[4] <= 1 or values[4].is_integer()):
        return True  # With a confidence or a track id.
    if len(values) < 6 or len(values) % 2:
        raise DatasetError(
            f"{where}: expected class, cx, cy, w, h, or a class and a polygon's corners; "
            f"got {len(values) + 1} values"
        )
    if not _may_have_track_id(values):
        return False
    if tracked == polygons:
        raise DatasetError(
            f"{where}: could be a triangle, or a box with a confidence and a track id; for a box, "
            "remove the last two values, and for a triangle, repeat its first corner at the end"
        )
    return tracked


def _may_have_track_id(values: list[float]) -> bool:
    return len(values) == 6 and any(value.is_integer() for value in values[4:])


def _is_tracked_box(values: list[float]) -> bool:
    """A track id of 0 or 1 proves nothing, since a triangle's corner can lie on the edge."""
    return len(values) == 6 and any(each.is_integer() and each not in (0, 1) for each in values[4:])


def _is_polygon(values: list[float]) -> bool:
    if len(values) < 6 or _is_tracked_box(values):
        return False
    if not _may_have_track_id(values):
        return True
    left, top, right, bottom = _corners(values)
    return min(values[2:4]) <= 0 or max(-left, -top, right - 1, bottom - 1) > MAX_OVERHANG


def _corners(values: list[float]) -> tuple[float, float, float, float]:
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
