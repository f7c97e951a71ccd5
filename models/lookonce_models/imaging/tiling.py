"""Cut a large image into overlapping tiles, in which small objects are large enough to find."""

import math
from collections.abc import Iterator
from itertools import product

from lookonce_client.options import MAX_TILES
from lookonce_models.card import Card
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Input
from lookonce_models.imaging.formats import Size

# The share of a tile that its neighbour shows too.
OVERLAP = 0.2
# `auto` makes tiles about this many times as wide as the network's input.
AUTO_SCALE = 1.35
# No shape of image gains much from more detail than this many tiles across can use.
AUTO_ACROSS = 10

# Columns and rows.
Layout = tuple[int, int]
Window = tuple[float, float, float, float]


def layout_of(tiles: str, size: Size, card: Card) -> Layout:
    """The columns and rows that the `tiles` option means for an image of this size."""
    if tiles != "auto":
        columns, rows = map(int, (tiles or "1x1").split("x"))
        return min(columns, size[0]), min(rows, size[1])
    side = AUTO_SCALE * card.detail
    while True:
        columns, rows = (max(1, round((each / side - OVERLAP) / (1 - OVERLAP))) for each in size)
        if columns * rows <= MAX_TILES:
            return columns, rows
        side *= 1.05


def count_inputs(tiles: str, size: Size, card: Card) -> int:
    """The tiles and the whole picture."""
    count = math.prod(layout_of(tiles, size, card))
    return count + (count > 1)


def detail_for(tiles: str, card: Card) -> int:
    """The width down to which the image may be decoded, so that each tile keeps enough."""
    across = AUTO_ACROSS if tiles == "auto" else max(map(int, (tiles or "1").split("x")))
    return round(card.detail * _span(across))


def cut(image: DecodedImage, layout: Layout) -> Iterator[tuple[DecodedImage, Window]]:
    """Each tile, as a view of the pixels, with its xyxy in the original image."""
    rows, columns = image.pixels.shape[:2]
    across, down = image.width / columns, image.height / rows
    for (top, bottom), (left, right) in product(
        _ranges(rows, layout[1]), _ranges(columns, layout[0])
    ):
        tile = DecodedImage(image.pixels[top:bottom, left:right], right - left, bottom - top)
        yield tile, (left * across, top * down, right * across, bottom * down)


def placed(each: Input, tile: DecodedImage, window: Window) -> Input:
    """An input that was made of a tile, with its window in the original image's pixels."""
    return Input(each.tensors, moved(each.window, tile, window))


def moved(xyxy: Window, tile: DecodedImage, window: Window) -> Window:
    """A box in a tile's pixels, in those of the image where the tile lies at `window`."""
    left, top, right, bottom = window
    across, down = (right - left) / tile.width, (bottom - top) / tile.height
    x1, y1, x2, y2 = xyxy
    return left + x1 * across, top + y1 * down, left + x2 * across, top + y2 * down


def _span(count: int) -> float:
    """The length of that many overlapping tiles, in tiles."""
    return count - (count - 1) * OVERLAP


def _ranges(length: int, count: int) -> list[tuple[int, int]]:
    side = math.ceil(length / _span(count))
    starts = (round(index * (length - side) / max(count - 1, 1)) for index in range(count))
    return [(start, start + side) for start in starts]
