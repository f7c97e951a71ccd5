"""Tell whether a scene has changed since the network last saw it."""

from collections.abc import Iterable

import cv2
import numpy as np

from lookonce_models.utils.arrays import Floats, Pixels

# Frames are compared as about this many cells across, whose means have little noise left.
COLUMNS = 160
# In levels of brightness, of 255.
MIN_CHANGE = 10
# A clock changes at most this share of the cells at once, and three times that in all.
CLOCK_SHARE = 0.01
# A cell is a clock's once it has changed this many times, as the count fades.
CLOCK_TICKS, SECONDS_TO_FADE = 1.5, 20.0
MIN_TICK_SECONDS = 0.5
AROUND = np.ones((3, 3), np.uint8)


class MotionDetector:
    """Compares each frame with the last that was accepted, so that slow movement adds up."""

    def __init__(self) -> None:
        self._cells = self._accepted = self._ticks = np.zeros((0, 0), np.float32)
        self._changed = np.zeros((0, 0), bool)
        self._ticked_at = -np.inf

    def has_moved(self, brightness: Pixels) -> bool:
        self._cells = _as_cells(brightness)
        if self._cells.shape != self._accepted.shape:
            self._ticks, self._changed = np.zeros_like(self._cells), np.ones_like(self._cells, bool)
            return True
        # Light scales the whole picture, where an object changes a part of it.
        light = np.median((self._cells[::4, ::4] + 1) / (self._accepted[::4, ::4] + 1))
        self._changed = np.abs(self._cells - light * self._accepted) > MIN_CHANGE
        if not 0.5 < light < 2:
            return True
        if not self._changed.any():
            return False
        clock = self._ticks > CLOCK_TICKS
        is_clock_small = clock.mean() <= 3 * CLOCK_SHARE
        return not is_clock_small or bool((self._changed & ~clock).any())

    def accept(self, time: float, objects: Iterable[Floats]) -> None:
        """The network has seen the last frame, and found these objects, in fractions of it.

        Small changes that keep coming back, where it finds nothing, are learnt as a clock's.
        """
        self._accepted, elapsed = self._cells, time - self._ticked_at
        if elapsed < MIN_TICK_SECONDS or not self._cells.size:
            return
        self._ticked_at = time
        self._ticks *= np.exp(-min(elapsed, SECONDS_TO_FADE) / SECONDS_TO_FADE)
        if self._changed.mean() <= CLOCK_SHARE:
            self._ticks += cv2.dilate(self._changed.view(np.uint8), AROUND)
        rows, columns = self._ticks.shape
        for x1, y1, x2, y2 in objects:
            self._ticks[
                int(y1 * rows) : int(y2 * rows) + 1, int(x1 * columns) : int(x2 * columns) + 1
            ] = 0


def _as_cells(brightness: Pixels) -> Floats:
    """Halving is OpenCV's quickest way to take means."""
    cells = brightness
    while max(cells.shape) >= 1.5 * COLUMNS and min(cells.shape) > 1:
        cells = np.asarray(cv2.resize(cells, (cells.shape[1] // 2, cells.shape[0] // 2)), np.uint8)
    return cells.astype(np.float32)
