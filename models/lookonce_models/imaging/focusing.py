"""Give the network only the part of an image that the `focus` option names."""

import math

from lookonce_client.options import Options, window_of
from lookonce_models.card import Card
from lookonce_models.imaging import tiling
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.tiling import Layout, Window

# A network that stretches its input learnt from photos up to about this far from a square.
MAX_STRETCH = 4 / 3
# A part that would shrink more than this is also looked at in two halves.
MAX_SHRINKING = 3
HALVES = "2x1"


def detail_for(options: Options, card: Card) -> int:
    """The width down to which the image may be decoded, so that the part keeps enough."""
    if not options.focus:
        return tiling.detail_for(options.tiles, card)
    left, top, right, bottom = window_of(options.focus)
    detail = tiling.detail_for(options.tiles or HALVES, card)
    return round(detail / max(right - left, bottom - top))


def part_of(image: DecodedImage, focus: str, card: Card) -> tuple[DecodedImage, Window]:
    """The part as an image of its own, and its xyxy in the whole one."""
    left, top, right, bottom = window_of(focus)
    if card.resize == "stretch":
        # As a share of the image's height, the width that gives the network's own shape.
        square = image.width / image.height * card.height / card.width
        top, bottom = _at_least((right - left) * square / MAX_STRETCH, top, bottom)
        left, right = _at_least((bottom - top) / square / MAX_STRETCH, left, right)
    rows, columns = image.pixels.shape[:2]
    x1, y1 = math.floor(left * columns), math.floor(top * rows)
    x2, y2 = math.ceil(right * columns), math.ceil(bottom * rows)
    across, down = image.width / columns, image.height / rows
    size = round((x2 - x1) * across), round((y2 - y1) * down)
    part = DecodedImage(image.pixels[y1:y2, x1:x2], *size)
    return part, (x1 * across, y1 * down, x2 * across, y2 * down)


def layout_of(options: Options, part: DecodedImage, card: Card) -> Layout:
    """The columns and rows of the part's tiles."""
    if options.focus and not options.tiles:
        across, down = part.width / card.width, part.height / card.height
        if max(across, down) > MAX_SHRINKING:
            return (2, 1) if across >= down else (1, 2)
    return tiling.layout_of(options.tiles, (part.width, part.height), card)


def _at_least(length: float, start: float, end: float) -> tuple[float, float]:
    """The range, grown about its middle as far as 0 and 1 allow."""
    if end - start >= length:
        return start, end
    start = max(min((start + end - length) / 2, 1 - length), 0)
    return start, min(start + length, 1)
