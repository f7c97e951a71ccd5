"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], total: int, unit: str, done: int = 0) -> "tqdm[Item]":
    """Lively on a terminal; in a log file, an update every quarter of a minute."""
    seconds = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        items,
        total=total,
        initial=done,
        unit=unit,
        mininterval=seconds,
        maxinterval=60,
        leave=False,
    )
