"""Draw labelled boxes on an image."""

from collections.abc import Iterable

from PIL import Image, ImageColor, ImageDraw

from lookonce_models.imaging.fonts import runs
from lookonce_models.utils.arrays import Pixels

# A caption, a class id and xyxy.
Mark = tuple[str, int, tuple[float, float, float, float]]
HUE_STEP = 98


def draw(pixels: Pixels, marks: Iterable[Mark]) -> Image.Image:
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image)
    line = max(2, max(image.size) // 300)
    for caption, class_id, (x1, y1, x2, y2) in marks:
        # This step keeps the commonest classes far apart in hue.
        colour = ImageColor.getrgb(f"hsl({class_id * HUE_STEP % 360:.0f}, 90%, 62%)")
        pen.rectangle((x1, y1, x2, y2), outline=colour, width=line)
        parts = [(text, font, font.getlength(text)) for text, font in runs(caption, 8 * line)]
        width, height = sum(length for *_, length in parts) + 4 * line, 10 * line
        left, top = max(0, min(x1, image.width - width)), max(0, y1 - height)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        for text, font, length in parts:
            pen.text((left + 2 * line, top + 8 * line), text, "black", font, anchor="ls")
            left += length
    return image
