"""Find the files that a YAML or a list of images names, wherever its tool was run."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

from lookonce_models.datasets.common import SPLIT_NAME
from lookonce_models.errors import DatasetError
from lookonce_models.imaging.formats import SUFFIXES

Parts = tuple[str, ...]
# Enough for a YAML in `ultralytics/cfg/datasets/`.
PARENTS = 3
# A list of images is long, and its first lines show how all are meant.
COMPARED = 20
ROBOFLOW_SPLIT = re.compile(r"\.\./(train|valid|test)/images/?")


class Locator:
    """Resolves all the paths of one file in one way, so that they cannot lead to two data sets.

    A reading is a folder, and the leading parts of a path that this folder replaces. `homes` are
    the folders known to belong to the data set, first that of the file. `base` is a YAML's `path:`.
    """

    def __init__(self, homes: Sequence[Path], sources: Sequence[str], base: str = "") -> None:
        self._homes = [home.resolve() for home in homes]
        self._home, self._base = self._homes[0], base
        self._paths = [self._parts(source) for source in sources[:COMPARED]]
        self._readings = list(dict.fromkeys(self._possible_readings()))
        for reading in self._readings:
            if any(exists(place) for path in self._paths for place in _apply(reading, path)):
                self._readings = [reading]
                break

    def as_written(self, source: str) -> Path:
        return _join(self._home, self._parts(source))

    def places(self, source: str) -> list[Path]:
        """Where `source` may be, the most likely place first."""
        path = self._parts(source)
        # Roboflow's `../` means the YAML's own folder, so what lies above that is another set.
        if ROBOFLOW_SPLIT.fullmatch(source) and not self._base and self._is_roboflow_export():
            return [_join(self._home, path[1:])]
        places = [self.as_written(source)]
        places += [place for reading in self._readings for place in _apply(reading, path)]
        places += [
            _join(self._home, path[cut:])
            for cut in range(1, len(path))
            if path[cut - 1] == self._home.name and self._may_cut(path, cut)
        ]
        return list(dict.fromkeys(places))

    def _parts(self, source: str) -> Parts:
        whole = source if PureWindowsPath(source).anchor else f"{self._base or '.'}/{source}"
        whole = posixpath.normpath(whole.replace("\\", "/"))
        return (Path(whole).expanduser() if whole.startswith("~/") else PurePosixPath(whole)).parts

    def _possible_readings(self) -> Iterator[tuple[Path, Parts]]:
        """Those that keep most of a path come first, and among them the nearest folders."""
        folders = [*self._homes, *self._home.parents[:PARENTS], Path.cwd()]
        folders += [folder / "datasets" for folder in folders]
        for cut in range(max(map(len, self._paths), default=0) + 1):
            for folder in folders:
                for path in self._paths:
                    if self._is_plausible(folder, path, cut):
                        yield folder, path[:cut]

    def _is_plausible(self, folder: Path, path: Parts, cut: int) -> bool:
        if cut and (not self._may_cut(path, cut) or _drops_split(path, cut)):
            return False
        if folder in self._homes or not all(map(_is_generic, path[cut:])):
            return True
        # Every data set has an `images/train`, so finding one elsewhere proves little.
        return not cut and not any(exists(folder / name) for name in ("data.yaml", "classes.txt"))

    def _may_cut(self, path: Parts, cut: int) -> bool:
        """What is left must still tell this path from the file's others."""
        tail = path[cut:]
        shared = any(other != path and other[-len(tail) :] == tail for other in self._paths)
        return bool(tail) and not shared and not self._base_is_here()

    def _base_is_here(self) -> bool:
        """Whether `path:` is right as it is written, so that no part of it may be dropped."""
        base = Path(self._base)
        if base.anchor:  # A folder such as `/data` may exist on both machines by chance.
            return any(exists(_join(self._home, path)) for path in self._paths)
        return base.name not in ("", "..") and exists(self._home / base)

    def _is_roboflow_export(self) -> bool:
        return any(exists(self._home / split / "images") for split in ("train", "valid", "test"))


def first_existing(places: Sequence[Path], source: str, named_in: Path) -> Path:
    for place in places:
        if exists(place):
            return place
    tried = ", ".join(map(str, dict.fromkeys(places)))
    raise DatasetError(f"{named_in}: {source} does not exist; tried {tried}")


def exists(path: Path) -> bool:
    # `Path.exists` raises for a folder that may not be entered, such as Colab's `/root`.
    return os.path.exists(path)  # noqa: PTH110


def _apply(reading: tuple[Path, Parts], path: Parts) -> list[Path]:
    folder, replaced = reading
    tail = path[len(replaced) :]
    fits = path[: len(replaced)] == replaced and not Path(*tail).is_absolute()
    return [_join(folder, tail)] if fits else []


def _join(folder: Path, parts: Parts) -> Path:
    return Path(os.path.normpath(folder.joinpath(*parts)))


def _is_generic(part: str) -> bool:
    part = part.lower()
    is_file = part.endswith((".txt", *SUFFIXES))
    return is_file or part in ("images", "..") or bool(SPLIT_NAME.fullmatch(part))


def _drops_split(path: Parts, cut: int) -> bool:
    """Whether the cut makes `valid/images` into `images`, which may be any split's."""
    dropped = [part.lower() for part in path[:cut] if part.lower() != "images"]
    kept = "/".join(path[cut:]).lower()
    return bool(dropped and SPLIT_NAME.match(dropped[-1]) and not SPLIT_NAME.search(kept))
