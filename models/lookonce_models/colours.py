"""Bring any of Pillow's modes to 8-bit RGB."""

import numpy as np
from PIL import ExifTags, Image

from lookonce_models.arrays import Pixels
from lookonce_models.errors import ImageError

STRIP_ROWS = 512


def rgb_pixels(image: Image.Image, reduction: int = 1) -> Pixels:
    """A strip at a time: converting a huge picture whole would take several copies of it."""
    width, height = image.size
    boxes = ((0, top, width, min(top + STRIP_ROWS, height)) for top in range(0, height, STRIP_ROWS))
    strips = (_to_rgb(_to_8_bits(image, box)).reduce(reduction) for box in boxes)
    return np.concatenate([np.asarray(strip) for strip in strips])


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
