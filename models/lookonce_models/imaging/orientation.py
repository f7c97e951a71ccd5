"""Stand an image upright, as its EXIF orientation says."""

import struct

import cv2
import numpy as np
from PIL import ExifTags, Image

from lookonce_models.utils.arrays import Pixels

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


def turn_of(image: Image.Image) -> Turn:
    """How the stored pixels must be turned to stand upright."""
    try:
        return TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), NO_TURN)
    # Viewers show an image with broken EXIF as it is stored.
    except (SyntaxError, ValueError, TypeError, OverflowError, struct.error):
        return NO_TURN


def turned(pixels: Pixels, turn: Turn) -> Pixels:
    swap, mirror, flip = turn
    if swap:
        pixels = np.asarray(cv2.transpose(pixels), np.uint8)
    if mirror or flip:
        pixels = np.asarray(cv2.flip(pixels, -1 if mirror and flip else int(mirror)), np.uint8)
    return pixels
