"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], total: int, unit: str, done: int = 0) -> "tqdm[Item]":
    """Wrap `items` in a progress bar. In a log file, it updates only every 15 seconds."""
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
