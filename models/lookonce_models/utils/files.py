"""Find and read users' files."""

import os
from collections.abc import Iterable
from pathlib import Path

from lookonce_models.errors import DatasetError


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
