"""The YAML that describes a YOLO data set: its classes, and where each split's images are."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import yaml
from pydantic import BaseModel, Field, ValidationError

from lookonce_models.datasets.common import SPLIT_NAME
from lookonce_models.datasets.sample import Listing, Splits
from lookonce_models.datasets.yolo import distinct, read_images
from lookonce_models.errors import DatasetError, explain
from lookonce_models.imaging.formats import SUFFIXES
from lookonce_models.utils.files import files_under, read_lines, read_text

YAML_SUFFIXES = (".yaml", ".yml")
NULLS = ("", "~", "null", "Null", "NULL")
CLASSES_KEY = re.compile(rb"^\W{0,3}(names|nc)\s*:", re.MULTILINE)
# Enough for a YAML in `ultralytics/cfg/datasets/`.
PARENTS = 3
# A list of images is long, and its first lines show how all are meant.
COMPARED = 20
ROBOFLOW_SPLIT = re.compile(r"\.\./(train|valid|test)/images/?")

# The folder that paths start from, and a beginning that is first taken off them.
Layout = tuple[Path, str]

log = logging.getLogger("lookonce")


class Description(BaseModel):
    names: list[str] | dict[int, str] | str | None = None
    nc: int | None = Field(None, ge=1, le=100_000)
    path: str = ""


class Locator:
    """Takes all the paths of one file in one layout, so that they cannot lead to two data sets.

    `homes` are the folders known to belong to the data set, first that of the file. `base` is a
    YAML's `path:`.
    """

    def __init__(self, homes: Sequence[Path], sources: Sequence[str], base: str = "") -> None:
        homes, compared = [home.resolve() for home in homes], sources[:COMPARED]
        # An absolute path exists in every layout, so it tells nothing of the others.
        compared = [each for each in compared if not _as_path(each).is_absolute()] or compared
        root = _as_path(base)
        self._as_written = homes[0] / root, ""
        self._layouts = (
            _layouts_with_path(homes[0], root)
            if root.parts
            else _layouts_without_path(homes, compared)
        )
        for layout in self._layouts:
            if any(_exists(_place(layout, source)) for source in compared):
                self._layouts = [layout]
                break

    def as_written(self, source: str) -> Path:
        return _place(self._as_written, source)

    def places(self, source: str) -> list[Path]:
        """Where `source` may be, the most likely place first."""
        return [_place(layout, source) for layout in self._layouts]


def splits_described_in(files: Iterable[Path]) -> Splits:
    """The splits from the one of these files that describes a data set, if any does."""
    found = [path for path in files if _describes_data(path)]
    found = [path for path in found if path.stem.lower() == "data"] or found
    if len(found) > 1:
        raise DatasetError(f"{found[0]} and {found[1]} each describe a data set; name one")
    return find_splits(found[0]) if found else {}


def find_splits(path: Path) -> Splits:
    document = _load(path)
    try:
        described = Description.model_validate(document)
    except ValidationError as error:
        raise DatasetError(f"{path}: {explain(error)}") from None
    if "kpt_shape" in document:
        raise DatasetError(f"{path} describes keypoints; expected boxes or polygons")
    sources = _sources(document)
    everything = [source for each in sources.values() for source in each]
    locator = Locator([path.parent], everything, described.path)
    labels = distinct(_names(described, path, locator), path)
    if not sources:
        raise DatasetError(f"{path} names no images; expected a path in train, val or test")

    splits = Splits()
    for split, listed in sources.items():
        places = [place for source in listed for place in locator.places(source)]
        try:
            # A missing `train` is reported when it is read, since `eval` does not need it.
            if split != "train":
                _first_existing(places, listed[0], path)
        except DatasetError as error:
            if "train" not in sources and not splits and split == list(sources)[-1]:
                raise
            # Roboflow lists all three splits, even those that it did not write.
            log.warning("there is no split '%s': %s", split, error)
        else:
            splits[split] = partial(_read_listed, path, locator, listed, labels)
    return splits


def _load(path: Path) -> dict[str, object]:
    """The keys that have a value."""
    try:
        # This loader leaves every value a string, so that a class named `no` is not False.
        document = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise DatasetError(f"{path}: {' '.join(str(error).split())}") from None
    entries = document.items() if isinstance(document, dict) else ()
    return {key: value for key, value in entries if value not in NULLS}


def _describes_data(path: Path) -> bool:
    try:
        document = _load(path)
    except DatasetError:
        # A broken description must be reported, and another program's template must not.
        return path.is_file() and bool(CLASSES_KEY.search(path.read_bytes()))
    return bool(document.keys() & {"names", "nc"} and _sources(document))


def _sources(document: dict[str, object]) -> dict[str, list[str]]:
    """The folders and lists of images in each split."""
    sources = {}
    for key, value in document.items():
        values = value if isinstance(value, list) else [value]
        paths = [each for each in values if isinstance(each, str) and each]
        named = SPLIT_NAME.fullmatch(key.lower())
        if named and paths:
            sources[named[1]] = paths
    return sources


def _names(described: Description, path: Path, locator: Locator) -> list[str]:
    names = described.names
    if names is None:
        if described.nc is None:
            raise DatasetError(f"{path} describes no data set; expected names or nc")
        return [str(index) for index in range(described.nc)]
    if isinstance(names, str):
        places = [*Locator([path.parent], [names]).places(names), *locator.places(names)]
        names = read_lines(_first_existing(places, names, path))
    elif isinstance(names, dict):
        if sorted(names) != list(range(len(names))):
            raise DatasetError(f"{path}: names must be numbered from 0 without gaps")
        names = [names[index] for index in range(len(names))]
    if described.nc not in (None, len(names)):
        raise DatasetError(f"{path}: nc is {described.nc}, but names has {len(names)}")
    return names


def _read_listed(
    path: Path, locator: Locator, sources: list[str], labels: tuple[str, ...]
) -> Listing:
    images = []
    for source in sources:
        [found] = _locate([source], locator, path)
        if found.is_dir():
            listed = files_under(found, SUFFIXES)
        else:
            lines = read_lines(found)
            listed = _locate(lines, Locator([found.parent, path.parent], lines), found)
        if not listed:
            log.warning("%s: %s holds no images", path, found)
        images += listed
    return read_images(images, labels, {})


def _locate(sources: list[str], locator: Locator, named_in: Path) -> list[Path]:
    found = [_first_existing(locator.places(source), source, named_in) for source in sources]
    if found and found[0] != locator.as_written(sources[0]):
        log.warning("%s: taking %s to mean %s", named_in, sources[0], found[0])
    return found


def _first_existing(places: Sequence[Path], source: str, named_in: Path) -> Path:
    if found := next(filter(_exists, places), None):
        return found
    tried = ", ".join(map(str, dict.fromkeys(places)))
    raise DatasetError(f"{named_in}: {source} does not exist; tried {tried}")


def _layouts_with_path(home: Path, root: Path) -> list[Layout]:
    """YOLOv5 runs above its YAMLs, and Ultralytics keeps a `datasets` folder."""
    stores = [folder / "datasets" for folder in (home, *home.parents[:PARENTS], Path.cwd())]
    folders = [folder / root for folder in (home, home.parent, Path.cwd(), *stores)]
    # A set that has moved keeps the `path:` of its old place.
    is_here = not root.anchor and root.name != ".." and _exists(home / root)
    return [(folder, "") for folder in (folders if is_here else [*folders, home])]


def _layouts_without_path(homes: Sequence[Path], sources: Sequence[str]) -> list[Layout]:
    """Roboflow's `../` and Darknet's `data/` both mean the file's own folder."""
    home = homes[0]
    exported = (home / each[3:] for each in sources if ROBOFLOW_SPLIT.fullmatch(each))
    roboflow = [(home, "../")] if any(map(_exists, exported)) else []
    # A folder that describes a data set of its own has an `images/train` too.
    others = [
        folder
        for folder in (home.parent, Path.cwd())
        if not any(_exists(folder / name) for name in ("data.yaml", "classes.txt"))
    ]
    return [*roboflow, *((folder, "") for folder in (*homes, *others)), (home, "data/")]


def _place(layout: Layout, source: str) -> Path:
    folder, beginning = layout
    if beginning == "../" and not ROBOFLOW_SPLIT.fullmatch(source):  # Roboflow did not write it.
        beginning = ""
    return Path(os.path.normpath(folder / _as_path(source.removeprefix(beginning))))


def _as_path(text: str) -> Path:
    path = Path(text.replace("\\", "/"))
    return path.expanduser() if text.startswith("~/") else path


def _exists(path: Path) -> bool:
    # `Path.exists` raises for a folder that may not be entered, such as Colab's `/root`.
    return os.path.exists(path)  # noqa: PTH110
