"""Remember which image a result answers, so that it can be drawn on, cropped or shown.

A path is kept for as long as its result, and counts while its file is unchanged. Any other image
is kept while a loop is at its result, and then only as one of the last few, or a list of results
would hold a whole video in memory.
"""

import os
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lookonce_client.images import ImageLike
from lookonce_client.stamps import Stamp, stamp_of

MAX_IN_MEMORY = 4

Kept = ImageLike | tuple[Path, Stamp | None]

_images: dict[int, Kept] = {}
_in_memory: deque[weakref.finalize] = deque()  # type: ignore[type-arg]


def stamped(path: str | os.PathLike[str]) -> Kept:
    """How to keep a file as it is now."""
    return (absolute := Path(path).absolute()), stamp_of(absolute)


@contextmanager
def keeping(result: object, image: Kept) -> Iterator[None]:
    """Whatever other threads detect meanwhile, the image stays for this block."""
    forget = weakref.finalize(result, _images.pop, id(result), None)
    _images[id(result)] = image
    if isinstance(image, tuple):
        yield
        return
    try:
        yield
    finally:
        _in_memory.append(forget)
        # A lock could deadlock here: the collector may close a generator on a thread that has it.
        if len(_in_memory) > MAX_IN_MEMORY:
            _in_memory.popleft()()


def image_of(result: object) -> ImageLike | None:
    if not isinstance(kept := _images.get(id(result)), tuple):
        return kept
    path, stamp = kept
    return path if stamp and stamp == stamp_of(path) else None
