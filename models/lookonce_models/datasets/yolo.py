"""YOLO: a list of class names, and for each picture a text file of `class cx cy w h` lines."""

import logging
from functools import partial
from pathlib import Path

import yaml
from pydantic import BaseModel, ValidationError

from lookonce_models.datasets.common import SPLIT_NAME, by_split, number
from lookonce_models.datasets.sample import Annotation, Dataset, Splits, make_sample
from lookonce_models.errors import DatasetError, explain
from lookonce_models.files import files_under, read_lines, read_text
from lookonce_models.formats import SUFFIXES

# Past this, a value is no fraction that slipped over the edge: the file is in pixels or percent.
LARGEST_FRACTION = 1.5
NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names")

log = logging.getLogger("lookonce")


class Description(BaseModel, extra="allow"):
    names: list[str] | dict[int, str]
    path: str = ""


def find_splits(path: Path) -> Splits:
    """From a `data.yaml`."""
    try:
        # This loader leaves every value a string, so that a class named `no` is not False.
        described = Description.model_validate(yaml.load(read_text(path), yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise DatasetError(f"{path}: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        raise DatasetError(f"{path}: {explain(error)}") from None
    names, others = described.names, described.model_extra or {}
    if isinstance(names, dict):
        if sorted(names) != list(range(len(names))):
            raise DatasetError(f"{path}: names must be numbered from 0 without gaps")
        names = [names[index] for index in range(len(names))]
    if "kpt_shape" in others:
        raise DatasetError(f"{path} describes keypoints; expected boxes or polygons")

    labels, splits = _distinct(names, path), Splits()
    for key, value in others.items():
        sources = [str(each) for each in (value if isinstance(value, list) else [value]) if each]
        if not sources or not (named := SPLIT_NAME.fullmatch(key.lower())):
            continue
        if named[1] == "train" or any(_locate(each, path, described.path) for each in sources):
            splits[named[1]] = partial(_read_listed, path, described.path, sources, labels)
        else:  # Roboflow lists all three splits, even those that it did not write.
            log.warning("%s: %s does not exist, so there is no split '%s'", path, sources[0], key)
    return splits


def find_splits_without_yaml(root: Path) -> Splits:
    """As labelImg, Label Studio and CVAT's YOLO 1.1 save them."""
    path = next((root / name for name in NAME_FILES if (root / name).is_file()), None)
    if path is None:
        return {}
    labels, splits = _distinct(read_lines(path), path), by_split(files_under(root, SUFFIXES), root)
    return {split: partial(_read, pictures, labels) for split, pictures in splits.items()}


def _distinct(names: list[str], path: Path) -> tuple[str, ...]:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise DatasetError(f"{path}: two classes are named {repeated[0]}")
    return tuple(names)


def _read_listed(path: Path, base: str, sources: list[str], labels: tuple[str, ...]) -> Dataset:
    def located(source: str, named_in: Path) -> Path:
        if found := _locate(source, named_in, base):
            return found
        raise DatasetError(f"{named_in}: {source} does not exist")

    pictures = []
    for found in (located(source, path) for source in sources):
        if found.is_dir():
            pictures += files_under(found, SUFFIXES)
        else:
            pictures += [located(line, found) for line in read_lines(found)]
    return _read(pictures, labels)


def _locate(source: str, named_in: Path, base: str) -> Path | None:
    source = source.replace("\\", "/")
    # Exports move between machines. Roboflow's paths begin with a `../`, and CVAT's with a
    # `data/`, that neither means.
    shortened = source.removeprefix("../").removeprefix("data/")
    candidates = [Path(base, source)] if base else [source.removeprefix("../")]
    places = (named_in.parent / each for each in (*candidates, source, shortened))
    return next((place for place in places if place.exists()), None)


def _read(pictures: list[Path], labels: tuple[str, ...]) -> Dataset:
    files = [_label_file(picture) for picture in pictures]
    if unlabelled := files.count(None):
        log.warning("%d of %d pictures have no label file, so no objects", unlabelled, len(files))
    samples = [
        make_sample(picture, _annotations(file, len(labels)) if file else [], in_fractions=True)
        for picture, file in zip(pictures, files, strict=True)
    ]
    return Dataset(labels, samples)


def _label_file(picture: Path) -> Path | None:
    before, found, after = picture.absolute().as_posix().rpartition("/images/")
    twins = [Path(before, "labels", after), picture] if found else [picture]
    names = (f"{picture.stem}.txt", f"{picture.stem}.TXT", f"{picture.name}.txt")
    places = (twin.with_name(name) for twin in twins for name in names)
    return next((place for place in places if place.exists()), None)


def _annotations(path: Path, classes: int) -> list[Annotation]:
    annotations = []
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        where = f"{path}:{line_number}"
        if not line.strip():
            continue
        class_id, *values = (number(field, where) for field in line.split())
        if len(values) == 4:
            x, y, width, height = values
            xyxy = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        elif len(values) >= 6 and len(values) % 2 == 0:  # A polygon's corners.
            xyxy = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
        else:
            raise DatasetError(f"{where}: expected class, cx, cy, w, h; got {line.strip()[:60]!r}")
        if not (class_id.is_integer() and 0 <= class_id < classes):
            raise DatasetError(f"{where}: expected a class of 0 to {classes - 1}; got {class_id:g}")
        if max(values) > LARGEST_FRACTION:
            raise DatasetError(f"{where}: expected fractions of the picture; got {max(values):g}")
        annotations.append(Annotation(where, int(class_id), xyxy))
    return annotations
