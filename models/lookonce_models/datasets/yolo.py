"""YOLO: a `data.yaml`, and for each picture a text file of `class cx cy w h` lines."""

from functools import partial
from pathlib import Path

import yaml
from pydantic import BaseModel, ValidationError

from lookonce_models.datasets.common import number
from lookonce_models.datasets.sample import Annotation, Dataset, Splits, make_sample
from lookonce_models.errors import DatasetError, explain
from lookonce_models.files import files_under, read_text
from lookonce_models.formats import SUFFIXES

# Past this, a value is no fraction that slipped over the edge: the file is in pixels or percent.
LARGEST_FRACTION = 1.5


class Description(BaseModel):
    names: list[str] | dict[int, str]
    path: str = ""
    train: str | list[str] = ""
    val: str | list[str] = ""
    test: str | list[str] = ""


def find_splits(path: Path) -> Splits:
    try:
        # This loader leaves every value a string, so that a class named `no` is not False.
        described = Description.model_validate(yaml.load(read_text(path), yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise DatasetError(f"{path}: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        raise DatasetError(f"{path}: {explain(error)}") from None
    names = described.names
    if isinstance(names, dict):
        if sorted(names) != list(range(len(names))):
            raise DatasetError(f"{path}: names must be numbered from 0 without gaps")
        names = [names[index] for index in range(len(names))]
    sources = {"train": described.train, "val": described.val, "test": described.test}
    return {
        split: partial(_read, path, described.path, source, tuple(names))
        for split, source in sources.items()
        if source not in ("", "null", "~")
    }


def _read(path: Path, base: str, sources: str | list[str], labels: tuple[str, ...]) -> Dataset:
    pictures = []
    for source in [sources] if isinstance(sources, str) else sources:
        found = _locate(source, path, base)
        if found.is_dir():
            pictures += files_under(found, SUFFIXES)
        else:
            lines = filter(None, map(str.strip, read_text(found).splitlines()))
            pictures += [_locate(line, found, base) for line in lines]
    samples = [
        make_sample(picture, _annotations(_label_file(picture), len(labels)), in_fractions=True)
        for picture in pictures
    ]
    return Dataset(labels, samples)


def _locate(source: str, named_in: Path, base: str) -> Path:
    source = source.replace("\\", "/")
    # Exports move between machines, and Roboflow's paths begin with a `../` that it does not mean.
    for candidate in (source.removeprefix("../"), Path(base, source), source):
        if (named_in.parent / candidate).exists():
            return named_in.parent / candidate
    raise DatasetError(f"{named_in}: {source} does not exist")


def _label_file(picture: Path) -> Path:
    beside = picture.with_suffix(".txt")
    before, found, after = beside.absolute().as_posix().rpartition("/images/")
    return Path(before, "labels", after) if found and not beside.exists() else beside


def _annotations(path: Path, classes: int) -> list[Annotation]:
    if not path.exists():  # The format's way to say that a picture has no objects.
        return []
    annotations = []
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        where = f"{path}:{line_number}"
        values = [number(field, where) for field in line.split()]
        if not values:
            continue
        if len(values) != 5:
            raise DatasetError(f"{where}: expected class, cx, cy, w, h; got {len(values)} values")
        class_id, x, y, width, height = values
        if not (class_id.is_integer() and 0 <= class_id < classes):
            raise DatasetError(f"{where}: expected a class of 0 to {classes - 1}; got {class_id:g}")
        if (largest := max(values[1:])) > LARGEST_FRACTION:
            raise DatasetError(f"{where}: expected fractions of the picture; got {largest:g}")
        xyxy = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        annotations.append(Annotation(where, int(class_id), xyxy))
    return annotations
