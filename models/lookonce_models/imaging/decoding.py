"""Decode an image file into upright sRGB pixels."""

import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass

import cv2
from PIL import Image
from PIL.ImageFile import ImageFile

from lookonce_models.errors import WouldWaitError
from lookonce_models.imaging.codecs.jpeg import jpeg_pixels, memory_needed, turbo_pixels
from lookonce_models.imaging.codecs.jpeg_segments import START, bare_size, read_header
from lookonce_models.imaging.colours import opaque_pixels
from lookonce_models.imaging.depth import is_dark, is_deep_colour, low_bytes
from lookonce_models.imaging.formats import COSTLY, MAX_PIXELS, Size, check_size
from lookonce_models.imaging.orientation import turn_of, turned
from lookonce_models.imaging.profiles import to_srgb
from lookonce_models.imaging.readers import open_image, reading
from lookonce_models.utils.arrays import Pixels

HUGE = 32_000_000
# A JPEG is counted by its memory, which may be far less than its pixels suggest.
HUGE_JPEG_BYTES = 3 * HUGE
ONE_HUGE_IMAGE = threading.Lock()

# Callers run one image per core, so threads within one would only get in each other's way.
cv2.setNumThreads(0)


@dataclass(frozen=True, slots=True, eq=False)
class DecodedImage:
    """Upright RGB pixels, [h, w, 3], which may be a reduced copy of the width × height original."""

    pixels: Pixels
    width: int
    height: int


def decode(
    data: bytes, at_least: int | None = None, max_pixels: int = MAX_PIXELS, *, may_wait: bool = True
) -> DecodedImage:
    """Decode a file, at a reduced scale if that leaves detail for an input `at_least` wide."""
    if (size := bare_size(data)) and 3 * size[0] * size[1] <= HUGE_JPEG_BYTES:
        check_size(size, "JPEG", max_pixels)
        try:
            return DecodedImage(turbo_pixels(data, size, _reduction(size, at_least)), *size)
        except (ValueError, MemoryError):
            pass  # The general way finds out what is wrong.
    if data.startswith(START):
        with reading():
            return _decode_jpeg(data, at_least, max_pixels, may_wait)
    with opened(data, max_pixels) as image:
        _check_ending(data, image.format)
        pixels = math.prod(getattr(image, "stored_size", image.size)) * COSTLY.get(
            image.format or "", 1
        )
        # Closing frees its pixels before the next huge one may start.
        with _lock_if(pixels > HUGE, may_wait), closing(image):
            needs_more = is_deep_colour(image) and is_dark(image)
            low = low_bytes(open_image(data, max_pixels)) if needs_more else None
            return from_pillow(image, at_least, low)


def _decode_jpeg(
    data: bytes, at_least: int | None, max_pixels: int, may_wait: bool
) -> DecodedImage:
    header = read_header(data)
    check_size(header.size, "JPEG", max_pixels)
    # libjpeg cannot scale a lossless file, and would write past the end of a smaller array.
    reduction = 1 if header.is_lossless else _reduction(header.size, at_least)
    metadata = Image.Image()
    metadata.info.update(header.info.items())
    with _lock_if(memory_needed(header, reduction) > HUGE_JPEG_BYTES, may_wait):
        return _upright_image(jpeg_pixels(data, header, reduction), header.size, metadata)


def from_pillow(
    image: Image.Image, at_least: int | None = None, low: Image.Image | None = None
) -> DecodedImage:
    image.load()  # This turns a TIFF upright, so read the size and the turn after it.
    return _upright_image(
        opaque_pixels(image, _reduction(image.size, at_least), low), image.size, image
    )


@contextmanager
def opened(data: bytes, max_pixels: int = MAX_PIXELS) -> Iterator[ImageFile]:
    """Read only the header. Faults in the file, found then or later, become our errors."""
    with reading(), open_image(data, max_pixels) as image:
        yield image


def _lock_if(is_huge: bool, may_wait: bool) -> AbstractContextManager[object]:
    if not is_huge:
        return nullcontext()
    if not may_wait:
        raise WouldWaitError("huge images are decoded one at a time")
    return ONE_HUGE_IMAGE


def _check_ending(data: bytes, kind: str | None) -> None:
    """A copy that reserves its space first leaves a file of full length, which ends in zeros."""
    # Metadata, which may be padded with zeros, comes last in a WebP.
    if kind in ("WEBP", "AVIF", "HEIF") and data.endswith(bytes(1024)) and b"EXIF" not in data:
        raise ValueError("it ends in zeros")


def _reduction(size: Size, at_least: int | None) -> int:
    # Training photos are about as wide as the input, and up to 16:9, so that detail is enough.
    spare = min(max(size), min(size) * 16 / 9) / at_least if at_least else 1
    return next((factor for factor in (8, 4, 2) if factor <= spare), 1)


def _upright_image(pixels: Pixels, size: Size, metadata: Image.Image) -> DecodedImage:
    turn = turn_of(metadata)
    width, height = size[::-1] if turn[0] else size
    return DecodedImage(turned(to_srgb(pixels, metadata.info), turn), width, height)
