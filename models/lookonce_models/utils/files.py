"""Find and read users' files, and make room for our own."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from lookonce_models.errors import DatasetError, OptionError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise DatasetError(f"{path}: cannot be read as UTF-8 text: {error}") from None


def read_lines(path: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    return list(filter(None, map(str.strip, read_text(path).splitlines())))


def files_under(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The files with these suffixes, in any case, less hidden ones such as macOS's `._*`."""
    endings = tuple(suffixes)
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [
            Path(parent, name)
            for name in names
            if name.lower().endswith(endings) and not name.startswith(".")
        ]
    return sorted(found)


def cache_folder(name: str) -> Path:
    """Make a folder in lookonce's cache."""
    folder = user_cache_path("lookonce") / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OptionError(
            f"cannot make {folder}: {error.strerror}; set XDG_CACHE_HOME to a writable folder"
        ) from None
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path, which takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        draft.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write all of a file as UTF-8, or none of it."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def numbered(stem: str) -> Iterator[str]:
    """The names to try for a new file: the stem, and then the stem with -2, -3 and so on."""
    yield stem
    yield from (f"{stem}-{number}" for number in count(2))


def claim_unused(path: Path) -> Path:
    """Make an empty file, under the first of its `numbered` names that is free."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for candidate in map(path.with_stem, numbered(path.stem)):
        with suppress(FileExistsError):
            candidate.touch(exist_ok=False)
            break
    return candidate
