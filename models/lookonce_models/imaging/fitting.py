"""Fit an image to a network's input."""

from dataclasses import dataclass
from math import prod

import cv2
import numpy as np

from lookonce_models.card import Card
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.utils.arrays import Pixels, Tensor, Tensors

GREY = 114
# An image is shrunk by up to this share more, if its short side then takes a row of cells less.
# At 640, 16:9 becomes 352 rows for 384, and 3:2 becomes 416 for 448: 7 to 8% less work.
MAX_OVERHANG = 1 / 30
# A fast shape is worth this many times the pixels of another.
MAX_PADDING = 1.25


@dataclass(frozen=True, slots=True, eq=False)
class Input:
    """What a network is given in one row of a batch.

    `window` is the part of the image that it shows, as xyxy. A letterbox reaches past the image.
    """

    tensors: Tensors
    window: tuple[float, float, float, float]


def fit(image: DecodedImage, card: Card) -> Input:
    """The whole image as one input, stretched or letterboxed as the card says."""
    (width, height), left, top = _scaled(image.width, image.height, card), 0, 0
    pixels = resize(image.pixels, width, height)
    rows, columns = input_shape(image.width, image.height, card)
    if (width, height) != (columns, rows):
        if card.resize == "letterbox":
            left, top = (columns - width) // 2, (rows - height) // 2
        canvas = np.full((rows, columns, 3), GREY, np.uint8)
        canvas[top : top + height, left : left + width] = pixels
        pixels = canvas
    across, down = image.width / width, image.height / height
    window = (-left * across, -top * down, (columns - left) * across, (rows - top) * down)
    return Input({card.inputs[0]: _as_tensor(pixels, card)}, window)


def input_shape(width: int, height: int, card: Card) -> tuple[int, int]:
    """The rows and columns of the input that an image of this size becomes."""
    if card.trims_padding and (step := card.size_step):
        width, height = _scaled(width, height, card)
        rows, columns = height + -height % step, width + -width % step
        larger = [each for each in card.fast_shapes if each[0] >= rows and each[1] >= columns]
        near = [each for each in larger if prod(each) <= MAX_PADDING * rows * columns]
        return min(near, key=prod, default=(rows, columns))
    return card.height, card.width


def _scaled(width: int, height: int, card: Card) -> tuple[int, int]:
    if card.resize == "stretch":
        return card.width, card.height
    scale = min(card.width / width, card.height / height)
    if card.trims_padding and (step := card.size_step):
        short = round(min(width, height) * scale)
        if short % step <= MAX_OVERHANG * short:
            scale *= 1 - short % step / max(short, 1)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _as_tensor(pixels: Pixels, card: Card) -> Tensor:
    if card.input_type == "uint8":
        return pixels
    channels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if card.colours == "grey" else pixels
    planes = cv2.split(channels)[:: -1 if card.colours == "bgr" else 1]
    tensor = np.empty((len(planes), card.height, card.width), card.input_type)
    # A table is several times faster than arithmetic, above all for float16.
    levels = np.tile(np.arange(256, dtype=np.float32) / (255 / card.white), (len(planes), 1))
    mean, spread = (np.array(each, np.float32)[:, None] for each in (card.mean, card.spread))
    tables = ((levels - mean) / spread).astype(card.input_type)
    for plane, table, target in zip(planes, tables, tensor, strict=True):
        cv2.LUT(plane, table, target)
    return tensor


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resize bilinearly, in steps of at most 2.5×: one long step would skip pixels and alias."""
    rows, columns = pixels.shape[:2]
    while columns > 2.5 * width or rows > 2.5 * height:
        columns = columns // 2 if columns > 2.5 * width else min(columns, width)
        rows = rows // 2 if rows > 2.5 * height else min(rows, height)
        pixels = np.asarray(cv2.resize(pixels, (columns, rows)), np.uint8)
    if (columns, rows) == (width, height):
        return pixels
    return np.asarray(cv2.resize(pixels, (width, height)), np.uint8)
