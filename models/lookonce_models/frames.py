"""Fit a picture to a network's input, and map boxes back to the picture."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from lookonce_models import boxes
from lookonce_models.arrays import Pixels
from lookonce_models.card import Card
from lookonce_models.detections import Detections
from lookonce_models.images import Picture


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One network input, made from a picture of width × height pixels."""

    tensor: Pixels
    width: int
    height: int

    def locate(self, found: Detections) -> Detections:
        """Turn boxes in fractions of the input into pixels of the picture."""
        xyxy = found.xyxy * boxes.corner(self.width, self.height)
        return replace(found, xyxy=boxes.clip(xyxy, self.width, self.height))


def fit(picture: Picture, card: Card) -> Frame:
    return Frame(resize(picture.pixels, card.width, card.height), picture.width, picture.height)


def blank_tensor(card: Card) -> Pixels:
    return fit(Picture(np.zeros((1, 1, 3), np.uint8), 1, 1), card).tensor


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Bilinear, in steps of at most 2.5×: one long step would skip pixels and alias."""
    while (size := pixels.shape[1::-1]) != (width, height):
        step = [
            now // 2 if now > 2.5 * goal else goal
            for now, goal in zip(size, (width, height), strict=True)
        ]
        pixels = np.asarray(cv2.resize(pixels, step), np.uint8)
    return pixels
