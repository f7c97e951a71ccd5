"""Count the tracks that stand in a zone, or cross a line."""

import math
from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from lookonce_client.options import Point
from lookonce_client.results import Direction
from lookonce_models.utils.arrays import Floats

# A box jitters, so its object has passed an edge only once it is clear of it: by this share of the
# box's size, but between these shares of the picture.
CLEARANCE, MIN_CLEARANCE, MAX_CLEARANCE = 0.2, 0.02, 0.05
SECONDS_TO_EXIT = 0.5
# An object at the picture's edge stands just inside it, and so meets regions that end there.
INSET = 1e-4


def foot_of(xyxy: Floats) -> Point:
    """Where an object stands: the middle of its box's bottom edge."""
    x1, _, x2, y2 = xyxy.tolist()
    return min(max((x1 + x2) / 2, INSET), 1 - INSET), min(max(y2, INSET), 1 - INSET)


def clearance_of(xyxy: Floats) -> float:
    x1, y1, x2, y2 = xyxy.tolist()
    return float(
        min(max(CLEARANCE * math.sqrt((x2 - x1) * (y2 - y1)), MIN_CLEARANCE), MAX_CLEARANCE)
    )


class Zone:
    def __init__(self, corners: list[Point]) -> None:
        self.shape, self._contour = corners, np.array(corners, np.float32)
        # The label of each track that counts as inside, and when it last really was.
        self._inside: dict[int, tuple[str, float]] = {}

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(label for label, _ in self._inside.values()))

    def move(self, track_id: int, label: str, xyxy: Floats, time: float) -> bool | None:
        """True if the track has now entered, and False if it has exited."""
        depth = cv2.pointPolygonTest(self._contour, foot_of(xyxy), True)
        was_inside = track_id in self._inside
        if depth >= 0:
            self._inside[track_id] = label, time
            return None if was_inside else True
        is_clear = was_inside and -depth > clearance_of(xyxy)
        if is_clear and time - self._inside[track_id][1] >= SECONDS_TO_EXIT:
            del self._inside[track_id]
            return False
        return None

    def forget(self, track_id: int) -> bool:
        """Return whether the track was inside."""
        return self._inside.pop(track_id, None) is not None


@dataclass(slots=True)
class _Passage:
    """A track's place in a line's own terms: `along` is 0 to 1 between the ends."""

    along: float
    across: float
    # The side that it was last clear on, and whether it last changed sides between the ends.
    side: Direction | None = None
    went_through: bool = False


class Line:
    """Over a line drawn from top to bottom, `in` is from the picture's left to its right."""

    def __init__(self, ends: tuple[Point, Point]) -> None:
        self.shape = ends
        self.counts: dict[Direction, int] = {"in": 0, "out": 0}
        self._passages: dict[int, _Passage] = {}

    def move(self, track_id: int, xyxy: Floats) -> Direction | None:
        """The direction in which the track has now crossed, if it has."""
        along, across = self._place(foot_of(xyxy))
        passage = self._passages.setdefault(track_id, _Passage(along, across))
        if (across > 0) != (passage.across > 0):
            share = passage.across / (passage.across - across)
            passage.went_through = 0 <= passage.along + share * (along - passage.along) <= 1
        passage.along, passage.across = along, across
        if abs(across) < clearance_of(xyxy):
            return None
        came_from, passage.side = passage.side, "in" if across > 0 else "out"
        if came_from in (None, passage.side) or not passage.went_through:
            return None
        self.counts[passage.side] += 1
        return passage.side

    def forget(self, track_id: int) -> None:
        self._passages.pop(track_id, None)

    def _place(self, point: Point) -> tuple[float, float]:
        (x1, y1), (x2, y2) = self.shape
        x, y, dx, dy = point[0] - x1, point[1] - y1, x2 - x1, y2 - y1
        length = math.hypot(dx, dy)
        return (x * dx + y * dy) / length / length, (x * dy - y * dx) / length
