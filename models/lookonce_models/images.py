"""Decode an image file into upright RGB pixels."""

import io
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
import pillow_heif
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from lookonce_models.arrays import Pixels
from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.formats import FORMATS, MAX_PIXELS, MAX_SIDE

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

JPEGS = ("JPEG", "MPO")
JPEG_END = b"\xff\xd9"
HUGE = 32_000_000
STRIP_ROWS = 512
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


def decode(data: bytes, at_least: int | None = None, max_pixels: int = MAX_PIXELS) -> Picture:
    """Decode a file, at a reduced scale if that leaves detail for an input `at_least` wide."""
    with opened(data, max_pixels) as image, ExitStack() as stack:
        is_jpeg, reduction = image.format in JPEGS, _reduction(image, at_least)
        if _is_huge(image):
            stack.enter_context(ONE_HUGE_PICTURE)
        stack.callback(image.close)  # Free its pixels before the next huge one may start.
        if not is_jpeg:
            _check_whole(data, image.format)
            return from_pillow(image, at_least)
        size = image.size
        return _upright(_decode_jpeg(data, image, reduction), size, turn_of(image))


def would_wait(data: bytes) -> bool:
    """Whether `decode` would have to wait for another huge picture."""
    if not ONE_HUGE_PICTURE.locked():
        return False
    with opened(data, MAX_SIDE**2) as image:
        return _is_huge(image)


def _is_huge(image: Image.Image) -> bool:
    """Only a baseline JPEG can be reduced without first being held whole."""
    is_baseline = image.format in JPEGS and "progressive" not in image.info
    return image.width * image.height > HUGE and not is_baseline


def from_pillow(image: Image.Image, at_least: int | None = None) -> Picture:
    image.load()  # This turns a TIFF upright, so read the size and the turn after it.
    reduction, (width, height) = _reduction(image, at_least), image.size
    # A strip at a time: converting a huge picture whole would take several copies of it.
    strips = (
        _to_rgb(_to_8_bits(image, (0, top, width, min(top + STRIP_ROWS, height)))).reduce(reduction)
        for top in range(0, height, STRIP_ROWS)
    )
    return _upright(
        np.concatenate([np.asarray(each) for each in strips]), image.size, turn_of(image)
    )


@contextmanager
def opened(data: bytes, max_pixels: int = MAX_PIXELS) -> Iterator[ImageFile]:
    """Read only the header. Faults in the file, found then or later, become our errors."""
    if not data:
        raise ImageError("the image is empty")
    with reading(), Image.open(io.BytesIO(data), formats=FORMATS) as image:
        if image.width * image.height > max_pixels or max(image.size) > MAX_SIDE:
            raise TooLargeError(
                f"the image has {image.width}×{image.height} pixels; "
                f"the limit is {max_pixels:,} in all, and {MAX_SIDE:,} a side"
            )
        yield image


@contextmanager
def reading() -> Iterator[None]:
    """Turn the decoders' errors into ours."""
    try:
        yield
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


def _check_whole(data: bytes, kind: str | None) -> None:
    """A copy that reserves its space first leaves a file of full length, which ends in zeros."""
    if kind == "PNG":
        Image.open(io.BytesIO(data), formats=[kind]).verify()
    elif kind in ("WEBP", "AVIF", "HEIF") and data.endswith(bytes(1024)):
        raise ValueError("it ends in zeros")


def _reduction(image: Image.Image, at_least: int | None) -> int:
    # Training photos are 4:3 and about as wide as the input, so that much detail is enough.
    spare = min(max(image.size), min(image.size) * 4 / 3) / at_least if at_least else 1
    return next((factor for factor in (8, 4, 2) if factor <= spare), 1)


def _decode_jpeg(data: bytes, image: ImageFile, reduction: int) -> Pixels:
    whole = False
    if image.mode != "CMYK":
        width, height = (-(-side // reduction) for side in image.size)
        try:
            return np.asarray(simplejpeg.decode_jpeg(data, min_width=width, min_height=height))
        except ValueError as error:
            if "premature end" in str(error).lower():
                raise
            whole = "before marker 0xd9" in str(error)  # Stray bytes, after the last block.
    # Pillow is slower, but knows CMYK's two conventions and tolerates cameras' stray bytes.
    has_end = data.find(JPEG_END, image.fp.tell() if image.fp else 0) >= 0
    image.draft(None, (image.width // reduction or 1, image.height // reduction or 1))
    # It does not report missing blocks, but leaves them exactly mid-grey.
    if not has_end or (np.isin(image.getpixel((-1, -1)) or 0, (127, 128)).all() and not whole):
        raise ValueError("premature end of JPEG file")
    return np.asarray(_to_rgb(image))


def _to_8_bits(image: Image.Image, strip: tuple[int, int, int, int]) -> Image.Image:
    if image.mode in ("I", "F"):
        raise ImageError("the image has signed or 32-bit samples; expected 8 to 16 bits")
    if not image.mode.startswith("I;16"):
        return image.crop(strip)
    # Pillow's own conversion clips deep grey to 255, instead of scaling it.
    deep, tiff = np.asarray(image.crop(strip)), getattr(image, "tag_v2", {})
    grey = (deep >> tiff.get(ExifTags.Base.BitsPerSample, [16])[0] - 8).astype(np.uint8)
    if "transparency" in image.info:
        grey[deep == image.info["transparency"]] = 255
    zero_is_white = tiff.get(ExifTags.Base.PhotometricInterpretation) == 0
    return Image.fromarray(~grey if zero_is_white else grey)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        rgba = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(rgba, mask=rgba)
    return image if image.mode == "RGB" else image.convert("RGB")


def _upright(pixels: Pixels, size: tuple[int, int], turn: Turn) -> Picture:
    (width, height), (swap, mirror, flip) = size, turn
    if swap:
        pixels, width, height = np.asarray(cv2.transpose(pixels), np.uint8), height, width
    if mirror or flip:
        pixels = np.asarray(cv2.flip(pixels, -1 if mirror and flip else int(mirror)), np.uint8)
    return Picture(pixels, width, height)
