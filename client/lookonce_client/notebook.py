"""Remember which image a result answers, so that a notebook can show it.

A path is kept for as long as its result. Only the last few other images are, or a list of results
would hold a whole video in memory.
"""

import os
import weakref
from collections import deque
from pathlib import Path
from threading import Lock

from lookonce_client.images import ImageLike

MAX_IN_MEMORY = 4

_images: dict[int, ImageLike] = {}
_in_memory: deque[weakref.finalize] = deque()  # type: ignore[type-arg]
_lock = Lock()


def remember(result: object, image: ImageLike) -> None:
    forget = weakref.finalize(result, _images.pop, id(result), None)
    if isinstance(image, str | os.PathLike):
        _images[id(result)] = Path(image).absolute()
        return
    _images[id(result)] = image
    with _lock:
        _in_memory.append(forget)
        if len(_in_memory) > MAX_IN_MEMORY:
            _in_memory.popleft()()


def image_of(result: object) -> ImageLike | None:
    return _images.get(id(result))
