"""Find the files that a YAML or a list of images names, in the layouts of the usual tools."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from lookonce_models.errors import DatasetError

# Enough for a YAML in `ultralytics/cfg/datasets/`.
PARENTS = 3
# A list of images is long, and its first lines show how all are meant.
COMPARED = 20
ROBOFLOW_SPLIT = re.compile(r"\.\./(train|valid|test)/images/?")

# The folder that paths start from, and a beginning that is first taken off them.
Layout = tuple[Path, str]


class Locator:
    """Takes all the paths of one file in one layout, so that they cannot lead to two data sets.

    `homes` are the folders known to belong to the data set, first that of the file. `base` is a
    YAML's `path:`.
    """

    def __init__(self, homes: Sequence[Path], sources: Sequence[str], base: str = "") -> None:
        homes, compared = [home.resolve() for home in homes], sources[:COMPARED]
        root = _as_path(base)
        self._as_written = homes[0] / root, ""
        self._layouts = _under(homes[0], root) if root.parts else _beside(homes, compared)
        for layout in self._layouts:
            if any(_exists(_place(layout, source)) for source in compared):
                self._layouts = [layout]
                break

    def as_written(self, source: str) -> Path:
        return _place(self._as_written, source)

    def places(self, source: str) -> list[Path]:
        """Where `source` may be, the most likely place first."""
        return [_place(layout, source) for layout in self._layouts]


def first_existing(places: Sequence[Path], source: str, named_in: Path) -> Path:
    if found := next(filter(_exists, places), None):
        return found
    tried = ", ".join(map(str, dict.fromkeys(places)))
    raise DatasetError(f"{named_in}: {source} does not exist; tried {tried}")


def _under(home: Path, root: Path) -> list[Layout]:
    """With `path:`. YOLOv5 runs above its YAMLs, and Ultralytics keeps a `datasets` folder."""
    stores = [folder / "datasets" for folder in (home, *home.parents[:PARENTS], Path.cwd())]
    folders = [folder / root for folder in (home, home.parent, Path.cwd(), *stores)]
    # A set that has moved keeps the `path:` of its old place.
    return [(folder, "") for folder in (*folders, home)]


def _beside(homes: Sequence[Path], sources: Sequence[str]) -> list[Layout]:
    """Without `path:`. Roboflow's `../` and Darknet's `data/` both mean the file's own folder."""
    home = homes[0]
    roboflow = [(home, "../")] if all(map(ROBOFLOW_SPLIT.fullmatch, sources)) else []
    # A folder that describes a data set of its own has an `images/train` too.
    others = [
        folder
        for folder in (home.parent, Path.cwd())
        if not any(_exists(folder / name) for name in ("data.yaml", "classes.txt"))
    ]
    return [*roboflow, *((folder, "") for folder in (*homes, *others)), (home, "data/")]


def _place(layout: Layout, source: str) -> Path:
    folder, beginning = layout
    return Path(os.path.normpath(folder / _as_path(source.removeprefix(beginning))))


def _as_path(text: str) -> Path:
    path = Path(text.replace("\\", "/"))
    return path.expanduser() if text.startswith("~/") else path


def _exists(path: Path) -> bool:
    # `Path.exists` raises for a folder that may not be entered, such as Colab's `/root`.
    return os.path.exists(path)  # noqa: PTH110
