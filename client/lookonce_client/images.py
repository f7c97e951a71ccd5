"""The forms in which Python callers hand over an image."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ImageFile import ImageFile

from lookonce_client.errors import (
    ImageError,
    LookonceError,
    TooLargeError,
    UnavailableError,
)

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF", "GIF")

Pixels = NDArray[np.uint8]
# A path, an image file's bytes, an open file, a Pillow image, or a uint8 array in RGB order.
ImageLike = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Pixels
)


def file_bytes(image: ImageLike) -> bytes:
    """The bytes of an image that is given as a path, as bytes or as an open file."""
    if isinstance(image := read_if_open(image), bytes | bytearray | memoryview):
        return bytes(image)
    if not isinstance(image, str | os.PathLike):
        kind = type(image).__name__
        raise ImageError(f"expected a path, bytes, a file, a Pillow image or an array; got {kind}")
    try:
        return Path(image).read_bytes()
    except OSError as error:
        raise ImageError(f"cannot read {image}: {error.strerror}") from None
    except ValueError as error:
        raise ImageError(f"cannot read {str(image)[:100]!r}: {error}") from None


def read_if_open(image: ImageLike) -> ImageLike:
    """Turn an open file into all its bytes. One that was just written to stands at its end."""
    if not hasattr(image, "read"):
        return image
    try:
        if hasattr(image, "seekable") and hasattr(image, "seek") and image.seekable():
            image.seek(0)
        data = image.read()
    except UnicodeDecodeError:
        data = ""
    except (OSError, ValueError) as error:
        raise ImageError(f"cannot read the file: {error}") from None
    if not isinstance(data, bytes):
        raise ImageError("the file gives no bytes; open it with mode 'rb'")
    return data


def unread_file(image: Image.Image) -> bytes | None:
    """The file of an image that has only been opened, so that it gets the same checks as a path."""
    if not isinstance(image, ImageFile) or image.format not in (*FORMATS, "MPO"):
        return None
    if not image.fp or not image.tile or image.tell() or image.decoderconfig:
        return None
    image.fp.seek(0)
    return image.fp.read()


def array_size(array: Pixels) -> tuple[int, int]:
    """The width and height. Raises unless the array is an image."""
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
    return array.shape[1], array.shape[0]


def as_pillow(image: Image.Image | Pixels) -> Image.Image:
    """Pixels as a Pillow image. Pillow keeps 16-bit samples in 32 bits, which is undone."""
    if isinstance(image, np.ndarray):
        array_size(image)
        return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    if image.mode == "I" and 0 <= (deep := np.asarray(image)).min() <= deep.max() < 2**16:
        return Image.fromarray(deep.astype(np.uint16))
    return image


def detached(image: ImageLike) -> ImageLike:
    """The image in a form that stays the same when its owner reuses or closes the original."""
    if isinstance(image, np.ndarray):
        # NumPy would copy `bgr[..., ::-1]` a byte at a time.
        return image[..., ::-1].copy()[..., ::-1] if image.strides[-1:] == (-1,) else image.copy()
    if isinstance(image, Image.Image):
        try:
            return unread_file(image) or image.copy()
        except (OSError, ValueError) as error:
            raise ImageError(f"cannot read the Pillow image: {error}") from None
    return bytes(image) if isinstance(image, bytearray | memoryview) else read_if_open(image)


@contextmanager
def reading() -> Iterator[None]:
    """Turn the decoders' errors into ours."""
    try:
        yield
    except LookonceError:
        raise
    except Image.DecompressionBombError as error:
        raise TooLargeError(str(error)) from None
    except MemoryError:
        raise UnavailableError("there is not enough memory to decode the image") from None
    # Each of Pillow's readers raises different exceptions for a damaged file.
    except Exception as error:
        raise ImageError(f"the image is damaged or cut short: {error}") from None
