"""Decode an image file into upright RGB pixels."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
import pi_heif
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from lookonce_models.arrays import Pixels
from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.formats import FORMATS, MAX_PIXELS

# EXIF orientation → whether to swap rows and columns, then mirror left-right, then top-bottom.
TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
Turn = tuple[bool, bool, bool]
NO_TURN = (False, False, False)

pi_heif.register_heif_opener(thumbnails=False)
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


def decode(data: bytes, at_least: int | None = None, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode a file, at a reduced scale if that leaves detail for an input `at_least` wide."""
    with opened(data, max_pixels) as image:
        if image.format in ("JPEG", "MPO") and image.mode != "CMYK":
            pixels = _decode_jpeg(data, image, _reduction(image, at_least))
            if pixels is not None:
                return _upright(pixels, image)
        return from_pillow(image, at_least)


def from_pillow(image: Image.Image, at_least: int | None = None) -> Picture:
    image.load()
    reduction = _reduction(image, at_least)
    rgb = _to_rgb(image)
    return _upright(np.asarray(rgb.reduce(reduction) if reduction > 1 else rgb), image)


@contextmanager
def opened(data: bytes, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    """Read only the header. Faults in the file, found then or later, become our errors."""
    if not data:
        raise ImageError("the image is empty")
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > max_pixels:
                raise TooLargeError(
                    f"the image has {image.width}×{image.height} pixels; "
                    f"the limit is {max_pixels:,} in all"
                )
            yield image
    except UnidentifiedImageError:
        raise ImageError(
            f"the data is not a readable image; expected one of {', '.join(FORMATS)}"
        ) from None
    # Each of Pillow's readers has its own idea of what to raise for a damaged file.
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError) as error:
        raise ImageError(f"the image is damaged or cut short: {error}") from None


def turn_of(image: Image.Image) -> Turn:
    """How the stored pixels must be turned to stand upright."""
    try:
        return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), NO_TURN)
    except (SyntaxError, struct.error):  # Viewers show a picture with broken EXIF as it is stored.
        return NO_TURN


def _reduction(image: Image.Image, at_least: int | None) -> int:
    # Training photos are 4:3 and about as wide as the input, so that much detail is enough.
    spare = min(max(image.size), min(image.size) * 4 / 3) / at_least if at_least else 1
    return next((factor for factor in (8, 4, 2) if factor <= spare), 1)


def _decode_jpeg(data: bytes, image: Image.Image, reduction: int) -> Pixels | None:
    """The fast way. None for files with harmless oddities, which Pillow tolerates."""
    width, height = (-(-side // reduction) for side in image.size)
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(data, min_width=width, min_height=height)
    except ValueError as error:
        if "premature end" in str(error).lower():  # Pillow may fill the rest with grey.
            raise
        return None
    return pixels


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow's conversion clips to 255 instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ImageError("the image has signed or 32-bit samples; expected 8 or 16 bits")
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(rgba, mask=rgba)
    return image if image.mode == "RGB" else image.convert("RGB")


def _upright(pixels: Pixels, image: Image.Image) -> Picture:
    swap, mirror, flip = turn_of(image)
    width, height = image.size
    if swap:
        pixels, width, height = np.asarray(cv2.transpose(pixels), np.uint8), height, width
    if mirror or flip:
        pixels = np.asarray(cv2.flip(pixels, -1 if mirror and flip else int(mirror)), np.uint8)
    return Picture(pixels, width, height)
