"""The forms in which Python callers hand over an image."""

import os
from pathlib import Path

from PIL import Image

from lookonce_models.errors import ImageError
from lookonce_models.utils.arrays import Pixels

# A path, the bytes of an image file, a Pillow image, or a uint8 array in RGB order.
ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | Pixels


def file_bytes(image: str | os.PathLike[str] | bytes | bytearray | memoryview) -> bytes:
    """The bytes of an image that is given as a path, or as bytes."""
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, str | os.PathLike):
        kind = type(image).__name__
        raise ImageError(f"expected a path, bytes, a Pillow image or an array; got {kind}")
    try:
        return Path(image).read_bytes()
    except OSError as error:
        raise ImageError(f"cannot read {image}: {error.strerror}") from None
