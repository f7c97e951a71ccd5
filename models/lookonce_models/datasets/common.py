"""What the readers of all label formats need."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from lookonce_models.datasets.sample import WHOLE
from lookonce_models.errors import DatasetError
from lookonce_models.imaging.formats import SUFFIXES
from lookonce_models.utils.files import files_under

SPLIT_NAME = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")


def number(text: object, where: str) -> float:
    try:
        return float(str(text))
    except ValueError:
        raise DatasetError(f"{where}: expected a number; got {text!r}") from None


class ImageIndex:
    """Finds an image by name, wherever under `root` the labelling tool put it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._by_stem = defaultdict(list)
        for path in files_under(root, SUFFIXES):
            self._by_stem[path.stem].append(path)

    def find(self, name: str, where: str, near: Iterable[str] = ()) -> Path:
        """Find the image of this stem that shares most folder names with `name` and `near`."""
        wanted = PureWindowsPath(name)  # It splits at either kind of slash.
        hints = {*wanted.parts, *near, "JPEGImages"}
        ranked = sorted(
            (len(hints.intersection(path.parts)), path) for path in self._by_stem[wanted.stem]
        )
        if not ranked:
            raise DatasetError(f"{where}: found no image named {wanted.stem} in {self._root}")
        if len(ranked) > 1 and ranked[-1][0] == ranked[-2][0]:
            raise DatasetError(f"{where}: could mean {ranked[-2][1]} or {ranked[-1][1]}")
        return ranked[-1][1]


def split_named_in(path: Path) -> str | None:
    """The split that a path such as `valid/a.xml` or `instances_train2017.json` names."""
    for part in (*path.parent.parts, path.stem):
        if found := SPLIT_NAME.search(part.lower()):
            return found[1]
    return None


def by_split(files: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    """Group files by the split that their folders name."""
    groups = defaultdict(list)
    for path in files:
        groups[split_named_in(path.relative_to(root).with_name("_")) or WHOLE].append(path)
    # A folder named `train` beside unnamed ones may be a class, and not a split.
    if WHOLE in groups and len(groups) > 1:
        named = next(paths for split, paths in groups.items() if split != WHOLE)
        raise DatasetError(
            f"{named[0].parent} looks like a split, but {groups[WHOLE][0]} is in none; "
            "rename that folder, or put every file in a split"
        )
    return groups
