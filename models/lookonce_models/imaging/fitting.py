"""Fit an image to a network's input, and map boxes back to the image."""

from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike

from lookonce_models.card import Card
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.postprocess import boxes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Input, Pixels

GREY = 114


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One network input, made from an image of width × height pixels.

    `window` is the input's extent in the image's pixels, as xyxy. A letterbox reaches past them.
    """

    tensor: Input
    width: int
    height: int
    window: tuple[float, float, float, float]

    def locate(self, found: Detections) -> Detections:
        """Turn boxes in fractions of the input into pixels. Drop any outside the image."""
        left, top, right, bottom = self.window
        xyxy = found.xyxy * boxes.corner(right - left, bottom - top)
        if left or top:
            xyxy += boxes.corner(left, top)
        xyxy = boxes.clip(xyxy, self.width, self.height)
        located = Detections(xyxy, found.confidence, found.class_id)
        visible = [x1 < x2 and y1 < y2 for x1, y1, x2, y2 in xyxy.tolist()]
        return located if all(visible) else located[np.array(visible)]


def fit(image: DecodedImage, card: Card) -> Frame:
    width, height, left, top = card.width, card.height, 0, 0
    if card.resize != "stretch":
        scale = min(width / image.width, height / image.height)
        width, height = (max(1, round(side * scale)) for side in (image.width, image.height))
    # Other tools' models, which take floats, get the resize that their own scripts use.
    pixels = resize(image.pixels, width, height, warp=card.input_type == "uint8")
    if (width, height) != (card.width, card.height):
        if card.resize == "letterbox":
            left, top = (card.width - width) // 2, (card.height - height) // 2
        canvas = np.full((card.height, card.width, 3), GREY, np.uint8)
        canvas[top : top + height, left : left + width] = pixels
        pixels = canvas
    across, down = image.width / width, image.height / height
    window = (-left * across, -top * down, (card.width - left) * across, (card.height - top) * down)
    return Frame(_as_input(pixels, card), image.width, image.height, window)


def _as_input(pixels: Pixels, card: Card) -> Input:
    if card.input_type == "uint8":
        return pixels
    # A table is several times faster than arithmetic, above all for float16.
    table = (np.arange(256, dtype=np.float32) / (255 / card.white)).astype(card.input_type)
    channels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if card.colours == "grey" else pixels
    planes = cv2.split(channels)[:: -1 if card.colours == "bgr" else 1]
    tensor = np.empty((len(planes), card.height, card.width), card.input_type)
    for plane, target in zip(planes, tensor, strict=True):
        cv2.LUT(plane, table, target)
    return tensor


def blank_tensor(card: Card) -> Input:
    return fit(DecodedImage(np.zeros((1, 1, 3), np.uint8), 1, 1), card).tensor


def resize(pixels: Pixels, width: int, height: int, *, warp: bool = False) -> Pixels:
    """Bilinear, in steps of at most 2.5×: one long step would skip pixels and alias."""
    rows, columns = pixels.shape[:2]
    while columns > 2.5 * width or rows > 2.5 * height:
        columns = columns // 2 if columns > 2.5 * width else min(columns, width)
        rows = rows // 2 if rows > 2.5 * height else min(rows, height)
        pixels = np.asarray(cv2.resize(pixels, (columns, rows)), np.uint8)
    if (columns, rows) == (width, height):
        return pixels
    return np.asarray((_warp if warp else cv2.resize)(pixels, (width, height)), np.uint8)


def _warp(pixels: Pixels, size: tuple[int, int]) -> MatLike:
    """`cv2.resize` to within one level, in three quarters of the time."""
    across, down = pixels.shape[1] / size[0], pixels.shape[0] / size[1]
    to_source = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, to_source, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
