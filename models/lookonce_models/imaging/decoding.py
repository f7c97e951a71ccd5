"""Decode an image, in any form, into upright sRGB pixels."""

import math
import threading
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from PIL import Image

from lookonce_client.flattening import is_dark, is_deep_colour, low_bytes, opaque_pixels
from lookonce_client.images import (
    ImageLike,
    array_size,
    as_pillow,
    file_bytes,
    reading,
    unread_file,
)
from lookonce_models.imaging.codecs.jpeg import START, jpeg_pixels, memory_needed, read_header
from lookonce_models.imaging.formats import COSTLY, MAX_PIXELS, Size, check_size
from lookonce_models.imaging.orientation import turn_of, turned
from lookonce_models.imaging.profiles import to_srgb
from lookonce_models.imaging.readers import open_image
from lookonce_models.utils.arrays import Pixels

HUGE = 32_000_000
# A JPEG is counted by its memory, which may be far less than its pixels suggest.
HUGE_JPEG_BYTES = 3 * HUGE
ONE_HUGE_IMAGE = threading.Lock()
LAST_BYTES = 512

# Callers run one image per core, so threads within one would only get in each other's way.
cv2.setNumThreads(0)


@dataclass(frozen=True, slots=True, eq=False)
class DecodedImage:
    """Upright RGB pixels, [h, w, 3], which may be a reduced copy of the width × height original."""

    pixels: Pixels
    width: int
    height: int


@dataclass(frozen=True, slots=True, eq=False)
class OpenedImage:
    """An image whose header has passed the limits. `size` is as stored, before any turn."""

    size: Size
    metadata: Image.Image
    _decode: Callable[[], DecodedImage]
    # Such images are decoded one at a time, since each needs so much memory.
    is_huge: bool = False

    def decode(self) -> DecodedImage:
        """Decode the pixels. This can be done once."""
        with reading(), ONE_HUGE_IMAGE if self.is_huge else nullcontext():
            return self._decode()


def open_file(
    data: bytes, at_least: int | None = None, max_pixels: int = MAX_PIXELS
) -> OpenedImage:
    """Read and check a header. Decoding may then scale down, to a width of `at_least` or more."""
    with reading():
        return (_open_jpeg if data.startswith(START) else _open_other)(data, at_least, max_pixels)


def open_any(
    image: ImageLike, at_least: int | None = None, max_pixels: int = MAX_PIXELS
) -> OpenedImage:
    """As `open_file`, for an image in any form."""
    if isinstance(image, np.ndarray):
        size = array_size(image)
        check_size(size, "an array", max_pixels)
        return OpenedImage(size, Image.Image(), partial(_from_array, image, at_least))
    if isinstance(image, Image.Image):
        check_size(image.size, image.format or "a Pillow image", max_pixels)
        with reading():
            data = unread_file(image)
        if not data:
            image = as_pillow(image)
            return OpenedImage(image.size, image, partial(from_pillow, image, at_least))
        image = data
    return open_file(file_bytes(image), at_least, max_pixels)


def decode(data: bytes, at_least: int | None = None, max_pixels: int = MAX_PIXELS) -> DecodedImage:
    """Open a file and decode it."""
    return open_file(data, at_least, max_pixels).decode()


def _open_jpeg(data: bytes, at_least: int | None, max_pixels: int) -> OpenedImage:
    header, metadata = read_header(data), Image.Image()
    check_size(header.size, "JPEG", max_pixels)
    metadata.info.update(header.info.items())
    # libjpeg cannot scale a lossless file, and would write past the end of a smaller array.
    reduction = 1 if header.is_lossless else _reduction(header.size, at_least)

    def decode_jpeg() -> DecodedImage:
        return _upright_image(jpeg_pixels(data, header, reduction), header.size, metadata)

    is_huge = memory_needed(header, reduction) > HUGE_JPEG_BYTES
    return OpenedImage(header.size, metadata, decode_jpeg, is_huge)


def _open_other(data: bytes, at_least: int | None, max_pixels: int) -> OpenedImage:
    image = open_image(data, max_pixels)
    is_deep = is_deep_colour(image)  # Asking for a PNG's EXIF loads it, and then it cannot tell.

    def decode_other() -> DecodedImage:
        with closing(image):  # This frees its pixels before the next huge image may start.
            needs_more = is_deep and is_dark(image)
            low = low_bytes(open_image(data, max_pixels)) if needs_more else None
            decoded = from_pillow(image, at_least, low)
        if image.format in ("WEBP", "AVIF", "HEIF") and data.endswith(bytes(2 * LAST_BYTES)):
            _check_zeros_are_data(data, decoded, at_least, max_pixels)
        return decoded

    pixels = math.prod(getattr(image, "stored_size", image.size))
    return OpenedImage(
        image.size, image, decode_other, pixels * COSTLY.get(image.format or "", 1) > HUGE
    )


def from_pillow(
    image: Image.Image, at_least: int | None = None, low: Image.Image | None = None
) -> DecodedImage:
    """Take a Pillow image's pixels. `low` holds the low bytes of 16-bit colour."""
    image.load()  # This turns a TIFF upright, so read the size and the turn after it.
    return _upright_image(
        opaque_pixels(image, _reduction(image.size, at_least), low), image.size, image
    )


def _check_zeros_are_data(
    data: bytes, decoded: DecodedImage, at_least: int | None, max_pixels: int
) -> None:
    """Raise if the zeros that end the file are the unwritten part of an interrupted copy.

    A flat end of an image also gives zeros, but then the decoder needs the last of them.
    """
    if b"EXIF" in data:  # Metadata, which may be padded with zeros, comes last in a WebP.
        return
    try:
        with closing(open_image(data[:-LAST_BYTES] + b"\xa5" * LAST_BYTES, max_pixels)) as changed:
            is_same = np.array_equal(from_pillow(changed, at_least).pixels, decoded.pixels)
    except (OSError, ValueError, RuntimeError):
        return
    if is_same:
        raise ValueError("it ends in zeros")


def _reduction(size: Size, at_least: int | None) -> int:
    # Training photos are about as wide as the input, and up to 16:9, so that detail is enough.
    spare = min(max(size), min(size) * 16 / 9) / at_least if at_least else 1
    return next((factor for factor in (8, 4, 2) if factor <= spare), 1)


def _upright_image(pixels: Pixels, size: Size, metadata: Image.Image) -> DecodedImage:
    turn = turn_of(metadata)
    width, height = size[::-1] if turn[0] else size
    return DecodedImage(turned(to_srgb(pixels, metadata.info), turn), width, height)


def _from_array(array: Pixels, at_least: int | None) -> DecodedImage:
    if array.shape[2:] != (3,):
        return from_pillow(as_pillow(array), at_least)
    if array.strides[2] == -1:  # `bgr[..., ::-1]`, which NumPy copies twenty times slower.
        array = np.asarray(cv2.cvtColor(array[..., ::-1], cv2.COLOR_BGR2RGB), np.uint8)
    return DecodedImage(np.ascontiguousarray(array), array.shape[1], array.shape[0])
