"""Count the tracks that stand in a zone, or cross a line."""

import math
from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from lookonce_client.options import Anchor, Point, Region
from lookonce_client.results import Direction, Ways
from lookonce_models.labels import canonical
from lookonce_models.utils.arrays import Floats

# A box jitters, so its object has passed an edge only once it is clear of it: by this share of the
# box's size, but between these shares of the picture.
CLEARANCE, MIN_CLEARANCE, MAX_CLEARANCE = 0.2, 0.03, 0.05
SECONDS_TO_EXIT = 0.5
# An object at the picture's edge stands just inside it, and so meets regions that end there.
INSET = 1e-4


def place_of(xyxy: Floats, anchor: Anchor) -> Point:
    """Where an object stands: the middle of its box, or of that box's bottom edge."""
    x1, y1, x2, y2 = xyxy.tolist()
    x, y = (x1 + x2) / 2, y2 if anchor == "bottom" else (y1 + y2) / 2
    return min(max(x, INSET), 1 - INSET), min(max(y, INSET), 1 - INSET)


def clearance_of(xyxy: Floats) -> float:
    x1, y1, x2, y2 = xyxy.tolist()
    return float(
        min(max(CLEARANCE * math.sqrt((x2 - x1) * (y2 - y1)), MIN_CLEARANCE), MAX_CLEARANCE)
    )


def depth_in(corners: Floats, point: Point) -> float:
    """How far inside a polygon the point is. Outside, that is negative."""
    return cv2.pointPolygonTest(corners, point, True)


def all_labels(totals: dict[str, Ways]) -> Ways:
    ways = totals.values()
    return {"in": sum(each["in"] for each in ways), "out": sum(each["out"] for each in ways)}


@dataclass(frozen=True, slots=True)
class Position:
    """Where a track stands now, and how far it must be from an edge to be clear of it."""

    track_id: int
    label: str
    point: Point
    clearance: float


class Tally:
    """A zone or a line, with what has gone in and out so far."""

    def __init__(self, shape: Region) -> None:
        self.shape, self._points = shape, np.array(shape.points, np.float32)
        self._classes = set(map(canonical, shape.classes))
        self._totals: dict[str, Ways] = {}

    @property
    def totals(self) -> dict[str, Ways]:
        """By label."""
        return {label: dict(ways) for label, ways in self._totals.items()}

    def distance_to(self, point: Point) -> float:
        """From the nearest edge."""
        return abs(depth_in(self._points, point))

    def counts_label(self, label: str) -> bool:
        return not self._classes or canonical(label) in self._classes

    def _add(self, label: str, direction: Direction) -> None:
        self._totals.setdefault(label, {"in": 0, "out": 0})[direction] += 1


@dataclass(slots=True)
class _Visit:
    # It exits under this label too, so that each label's entries and exits agree.
    entered_as: str
    label: str
    # When the track last really was inside.
    time: float


class Zone(Tally):
    def __init__(self, shape: Region) -> None:
        super().__init__(shape)
        self._inside: dict[int, _Visit] = {}

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(visit.label for visit in self._inside.values()))

    def enter(self, position: Position, time: float) -> bool:
        """Return whether the track has now entered."""
        track_id, label = position.track_id, position.label
        is_new = track_id not in self._inside and self.counts_label(label)
        if not is_new or depth_in(self._points, position.point) < 0:
            return False
        self._inside[track_id] = _Visit(label, label, time)
        self._add(label, "in")
        return True

    def exit(self, position: Position, time: float) -> str | None:
        """If the track has now exited, the label with which it had entered."""
        if not (visit := self._inside.get(position.track_id)):
            return None
        visit.label, depth = position.label, depth_in(self._points, position.point)
        if depth >= 0:
            visit.time = time
        is_clear = -depth > position.clearance and time - visit.time >= SECONDS_TO_EXIT
        has_exited = is_clear or not self.counts_label(position.label)
        return self.forget(position.track_id) if has_exited else None

    def forget(self, track_id: int) -> str | None:
        """If the track was inside, the label with which it had entered."""
        if not (visit := self._inside.pop(track_id, None)):
            return None
        self._add(visit.entered_as, "out")
        return visit.entered_as


@dataclass(slots=True)
class _Passage:
    """A track's place in a line's own terms: `along` is 0 to 1 between the ends."""

    along: float
    across: float
    # The side that it was last clear on, and whether it last changed sides between the ends.
    side: Direction | None = None
    went_through: bool = False


class Line(Tally):
    """Over a line drawn from top to bottom, `in` is from the picture's left to its right."""

    def __init__(self, shape: Region) -> None:
        super().__init__(shape)
        self._passages: dict[int, _Passage] = {}
        # In a crowd, a box's bottom jumps to the feet of whoever is in front or behind. So the
        # nearer a line is to level, the more of the largest clearance it asks of everything.
        (x1, y1), (x2, y2) = shape.points
        self._min_clearance = MAX_CLEARANCE * abs(x2 - x1) / math.hypot(x2 - x1, y2 - y1)

    @property
    def counts(self) -> Ways:
        return all_labels(self._totals)

    def move(self, position: Position) -> Direction | None:
        """The direction in which the track has now crossed, if it has."""
        along, across = self._place(position.point)
        passage = self._passages.setdefault(position.track_id, _Passage(along, across))
        if (across > 0) != (passage.across > 0):
            share = passage.across / (passage.across - across)
            passage.went_through = 0 <= passage.along + share * (along - passage.along) <= 1
        passage.along, passage.across = along, across
        if abs(across) < max(position.clearance, self._min_clearance):
            return None
        came_from, passage.side = passage.side, "in" if across > 0 else "out"
        has_crossed = came_from not in (None, passage.side) and passage.went_through
        if not (has_crossed and self.counts_label(position.label)):
            return None
        self._add(position.label, passage.side)
        return passage.side

    def forget(self, track_id: int) -> None:
        self._passages.pop(track_id, None)

    def _place(self, point: Point) -> tuple[float, float]:
        (x1, y1), (x2, y2) = self.shape.points
        x, y, dx, dy = point[0] - x1, point[1] - y1, x2 - x1, y2 - y1
        length = math.hypot(dx, dy)
        return (x * dx + y * dy) / length / length, (x * dy - y * dx) / length
