"""Decode an image file into upright RGB pixels."""

import io
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import cv2
import pillow_heif
from PIL import Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from lookonce_models.arrays import Pixels
from lookonce_models.colours import rgb_pixels
from lookonce_models.errors import (
    ImageError,
    LookonceError,
    TooLargeError,
    UnavailableError,
    WouldWaitError,
)
from lookonce_models.formats import FORMATS, MAX_PIXELS, MAX_SIDE
from lookonce_models.jpeg import Size, bare_size, jpeg_pixels
from lookonce_models.orientation import Turn, turn_of, turned

JPEGS = ("JPEG", "MPO")
HUGE = 32_000_000
# Their decoders hold several copies of a picture, so they get a share of the pixel limit.
COSTLY = {"WEBP": 3, "AVIF": 3}
ONE_HUGE_PICTURE = threading.Lock()

pillow_heif.register_heif_opener(thumbnails=False)
# Callers run one picture per core, so threads within one would only get in each other's way.
cv2.setNumThreads(0)
# Pillow's own limit is below a phone's 200 megapixels; `opened` checks ours instead.
Image.MAX_IMAGE_PIXELS = None


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    """Upright RGB pixels, [h, w, 3], which may be a reduced copy of the width × height original."""

    pixels: Pixels
    width: int
    height: int


def decode(
    data: bytes, at_least: int | None = None, max_pixels: int = MAX_PIXELS, *, may_wait: bool = True
) -> Picture:
    """Decode a file, at a reduced scale if that leaves detail for an input `at_least` wide."""
    if size := bare_size(data):
        _check_size(size, "JPEG", max_pixels)
        with reading():
            return Picture(jpeg_pixels(data, size, _reduction(size, at_least)), *size)
    with opened(data, max_pixels) as image:
        if not _is_huge(image):
            return _decode(data, image, at_least)
        if not may_wait:
            raise WouldWaitError("huge pictures are decoded one at a time")
        # Closing frees its pixels before the next huge one may start.
        with ONE_HUGE_PICTURE, closing(image):
            return _decode(data, image, at_least)


def _decode(data: bytes, image: ImageFile, at_least: int | None) -> Picture:
    if image.format not in JPEGS:
        _check_whole(data, image.format)
        return from_pillow(image, at_least)
    pixels = jpeg_pixels(data, image.size, _reduction(image.size, at_least), image.mode == "CMYK")
    return _upright(pixels, image.size, turn_of(image))


def _is_huge(image: Image.Image) -> bool:
    """Only a baseline JPEG can be reduced without first being held whole."""
    is_baseline = image.format in JPEGS and "progressive" not in image.info
    return image.width * image.height * COSTLY.get(image.format or "", 1) > HUGE and not is_baseline


def from_pillow(image: Image.Image, at_least: int | None = None) -> Picture:
    image.load()  # This turns a TIFF upright, so read the size and the turn after it.
    return _upright(rgb_pixels(image, _reduction(image.size, at_least)), image.size, turn_of(image))


@contextmanager
def opened(data: bytes, max_pixels: int = MAX_PIXELS) -> Iterator[ImageFile]:
    """Read only the header. Faults in the file, found then or later, become our errors."""
    if not data:
        raise ImageError("the image is empty")
    with reading(), Image.open(io.BytesIO(data), formats=FORMATS) as image:
        _check_size(image.size, image.format or "", max_pixels)
        yield image


def _check_size(size: Size, kind: str, max_pixels: int) -> None:
    (width, height), most = size, max_pixels // COSTLY.get(kind, 1)
    if width * height > most or max(size) > MAX_SIDE:
        raise TooLargeError(
            f"the image has {width}×{height} pixels; "
            f"the limit for {kind} is {most:,} in all, and {MAX_SIDE:,} a side"
        )


@contextmanager
def reading() -> Iterator[None]:
    """Turn the decoders' errors into ours."""
    try:
        yield
    except UnidentifiedImageError:
        raise ImageError(
            f"the data is not a readable image; expected one of {', '.join(FORMATS)}"
        ) from None
    except LookonceError:
        raise
    except MemoryError:
        raise UnavailableError("there is not enough memory to decode the image") from None
    # Each of Pillow's readers has its own idea of what to raise for a damaged file.
    except Exception as error:
        raise ImageError(f"the image is damaged or cut short: {error}") from None


def _check_whole(data: bytes, kind: str | None) -> None:
    """A copy that reserves its space first leaves a file of full length, which ends in zeros."""
    if kind == "PNG":
        Image.open(io.BytesIO(data), formats=[kind]).verify()
    # Metadata, which may be padded with zeros, comes last in a WebP.
    elif kind in ("WEBP", "AVIF", "HEIF") and data.endswith(bytes(1024)) and b"EXIF" not in data:
        raise ValueError("it ends in zeros")


def _reduction(size: Size, at_least: int | None) -> int:
    # Training photos are about as wide as the input, and up to 16:9, so that detail is enough.
    spare = min(max(size), min(size) * 16 / 9) / at_least if at_least else 1
    return next((factor for factor in (8, 4, 2) if factor <= spare), 1)


def _upright(pixels: Pixels, size: Size, turn: Turn) -> Picture:
    width, height = size[::-1] if turn[0] else size
    return Picture(turned(pixels, turn), width, height)
