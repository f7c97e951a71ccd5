"""The forms in which Python callers hand over an image."""

import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from lookonce_models.errors import ImageError
from lookonce_models.imaging.decoding import DecodedImage, decode, from_pillow
from lookonce_models.imaging.formats import FORMATS, MAX_PIXELS, check_size
from lookonce_models.imaging.readers import reading
from lookonce_models.utils.arrays import Pixels

# A path, the bytes of an image file, a Pillow image, or a uint8 array in RGB order.
ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | Pixels


def to_decoded(
    image: ImageLike,
    at_least: int | None = None,
    max_pixels: int = MAX_PIXELS,
    *,
    may_wait: bool = True,
) -> DecodedImage:
    if isinstance(image, np.ndarray):
        return _from_array(image, at_least, max_pixels)
    if isinstance(image, Image.Image):
        check_size(image.size, image.format or "a Pillow image", max_pixels)
        with reading():  # Pillow reads a file only when its pixels are first needed.
            data = _unread_file(image)
            if not data:
                return from_pillow(image, at_least)
        image = data
    return decode(file_bytes(image), at_least, max_pixels, may_wait=may_wait)


def file_bytes(image: str | os.PathLike[str] | bytes | bytearray | memoryview) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, str | os.PathLike):
        kind = type(image).__name__
        raise ImageError(f"expected a path, bytes, a Pillow image or an array; got {kind}")
    try:
        return Path(image).read_bytes()
    except OSError as error:
        raise ImageError(f"cannot read {image}: {error.strerror}") from None


def _unread_file(image: Image.Image) -> bytes | None:
    """The file of an image that has only been opened, so that it gets the same checks as a path."""
    if not isinstance(image, ImageFile) or image.format not in (*FORMATS, "MPO"):
        return None
    if not image.fp or not image.tile or image.tell() or image.decoderconfig:
        return None
    image.fp.seek(0)
    return image.fp.read()


def _from_array(array: Pixels, at_least: int | None, max_pixels: int) -> DecodedImage:
    channels = array.shape[2:]
    if (
        array.dtype != np.uint8
        or array.ndim < 2
        or channels not in ((), (1,), (3,), (4,))
        or not array.size
    ):
        raise ImageError(
            f"expected a uint8 array of [height, width, 3], in RGB order; "
            f"got {array.dtype} {list(array.shape)}"
        )
    check_size((array.shape[1], array.shape[0]), "an array", max_pixels)
    if channels != (3,):
        return from_pillow(Image.fromarray(array[..., 0] if channels == (1,) else array), at_least)
    if array.strides[2] == -1:  # `bgr[..., ::-1]`, which NumPy copies twenty times slower.
        array = np.asarray(cv2.cvtColor(array[..., ::-1], cv2.COLOR_BGR2RGB), np.uint8)
    return DecodedImage(np.ascontiguousarray(array), array.shape[1], array.shape[0])
