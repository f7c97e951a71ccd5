"""Draw labelled boxes on a picture."""

from collections.abc import Iterable
from functools import cache

from PIL import Image, ImageColor, ImageDraw, ImageFont

from lookonce_models.arrays import Pixels

# A caption, a class id and xyxy.
Mark = tuple[str, int, tuple[float, float, float, float]]
HUE_STEP = 98


def draw(pixels: Pixels, marks: Iterable[Mark]) -> Image.Image:
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image)
    line = max(2, max(image.size) // 300)
    font = _font(8 * line)
    for caption, class_id, (x1, y1, x2, y2) in marks:
        # This step keeps the commonest classes far apart in hue.
        colour = ImageColor.getrgb(f"hsl({class_id * HUE_STEP % 360:.0f}, 90%, 62%)")
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        width, height = font.getlength(caption) + 4 * line, 10 * line
        left, top = max(0, min(x1, image.width - width)), max(0, y1 - height)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        pen.text((left + 2 * line, top), caption, fill="black", font=font)
    return image


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
