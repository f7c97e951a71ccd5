"""Draw labelled boxes on an image."""

import os
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from io import BytesIO

import fontpkg_roboto
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from lookonce_client.errors import OptionError
from lookonce_client.flattening import opaque_pixels
from lookonce_client.images import ImageLike, as_pillow, file_bytes, reading

# A caption, a class id and xyxy.
Mark = tuple[str, int, tuple[float, float, float, float]]
HUE_STEP = 98
# It has Latin with all its accents, Greek and Cyrillic.
ROBOTO = str(fontpkg_roboto.ROOT / "files" / "Roboto[wdth,wght].ttf")


def draw(source: ImageLike, marks: Iterable[Mark]) -> Image.Image:
    """An upright RGB copy of the image, with the marks on it."""
    image = open_upright(source)
    pen, line = ImageDraw.Draw(image), max(2, max(image.size) // 300)
    font = _font(os.environ.get("LOOKONCE_FONT") or ROBOTO, 8 * line)
    for caption, class_id, (x1, y1, x2, y2) in marks:
        # This step keeps the commonest classes far apart in hue.
        colour = ImageColor.getrgb(f"hsl({class_id * HUE_STEP % 360:.0f}, 90%, 62%)")
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        text = unicodedata.normalize("NFC", caption)
        width, height = font.getlength(text) + 4 * line, 10 * line
        left, top = max(0, min(x1, image.width - width)), max(0, y1 - height)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        pen.text((left + 2 * line, top + 8 * line), text, "black", font, anchor="ls")
    return image


def _open_with_pillow(source: ImageLike) -> Image.Image:
    with reading():
        if not isinstance(source, np.ndarray | Image.Image):
            source = Image.open(BytesIO(file_bytes(source)))
        image = ImageOps.exif_transpose(as_pillow(source))
        if image.mode in ("RGB", "CMYK") and not image.has_transparency_data:
            return image.convert("RGB")
        return Image.fromarray(opaque_pixels(image))


# The whole of lookonce puts its own decoder here, which also applies colour profiles and crops.
open_upright: Callable[[ImageLike], Image.Image] = _open_with_pillow


@lru_cache(maxsize=64)
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    try:
        return ImageFont.truetype(name, size)
    except OSError as error:
        raise OptionError(f"LOOKONCE_FONT: cannot use {name} as a font: {error}") from None
