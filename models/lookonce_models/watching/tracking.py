"""Follow objects from frame to frame: ByteTrack, on a clock in place of a count of frames."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookonce_models.postprocess.boxes import pairwise_iou
from lookonce_models.postprocess.detections import NO_TRACK, Detections
from lookonce_models.utils.arrays import Flags, Floats

# The Kalman filter's variances, in box heights and seconds: ByteTrack's own, at 30 frames a second.
OF_MEASUREMENT, OF_FIRST_POSITION, OF_FIRST_SPEED = 0.0025, 0.01, 3.5
OF_POSITION_A_SECOND, OF_SPEED_A_SECOND = 0.075, 1.0
# A box this confident starts a track. A weaker one, down to the minimum, only continues one.
START_CONFIDENCE, MIN_CONFIDENCE = 0.35, 0.1
MIN_IOU, MIN_WEAK_IOU = 0.2, 0.4
# A track outlasts this long without its object or, where frames are rare, this many frames.
SECONDS_UNTIL_LOST, FRAMES_UNTIL_LOST = 2.0, 3.5
# Between distant frames an object leaves its own box, so boxes are matched with a margin: this
# many times their size for each second, up to a limit.
MARGIN_A_SECOND, WIDE_MARGIN_A_SECOND, MAX_MARGIN = 1.5, 5.0, 0.5
# A threshold of 0 would otherwise bring thousands.
MAX_OBJECTS = 100


class BoxFilter:
    """A Kalman filter for a box whose centre moves steadily, and whose size only wanders."""

    def __init__(self, xyxy: Floats) -> None:
        self.xyxy = xyxy.copy()
        self._velocity = np.zeros(2, np.float32)
        # Of position and speed along one axis. All edges have the same, so they share it.
        self._covariance = np.diag([OF_FIRST_POSITION, OF_FIRST_SPEED])

    def predict(self, seconds: float) -> None:
        self.xyxy += np.tile(self._velocity, 2) * seconds
        step = np.array([[1, seconds], [0, 1]])
        noise = np.diag([OF_POSITION_A_SECOND, OF_SPEED_A_SECOND]) * seconds
        self._covariance = step @ self._covariance @ step.T + noise

    def correct(self, xyxy: Floats) -> None:
        gain = self._covariance[0] / (self._covariance[0, 0] + OF_MEASUREMENT)
        error = xyxy - self.xyxy
        self.xyxy += gain[0] * error
        self._velocity += gain[1] * (error[:2] + error[2:]) / 2
        self._covariance -= np.outer(gain, self._covariance[0])


class Track:
    """One object. `latest` is the one detection in which it was last seen."""

    def __init__(self, first: Detections, time: float) -> None:
        # It is given on the second sighting, so a false alarm in one frame has none.
        self.id: int | None = None
        self.latest, self.first_xyxy, self.seen_at = first, first.xyxy[0], time
        self.filter = BoxFilter(self.xyxy)

    @property
    def xyxy(self) -> Floats:
        box: Floats = self.latest.xyxy[0]
        return box


class Tracker:
    """Tracks the objects of one stream or video, whose frames it must see in order."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.start_confidence = START_CONFIDENCE
        self._time: float | None = None
        self._gaps: deque[float] = deque(maxlen=4)
        self._last_id = 0

    @property
    def has_new(self) -> bool:
        """Whether an object awaits its second sighting."""
        return any(track.id is None for track in self.tracks)

    @property
    def has_missing(self) -> bool:
        """Whether an object was not seen in the last frame."""
        return any(track.seen_at != self._time for track in self.tracks)

    def reset(self) -> None:
        """End every track. No id is given out again."""
        self.tracks = []

    def hold(self, time: float) -> None:
        """Take a frame that is the same as the last: whatever was seen then stands still."""
        for track in self.tracks:
            if track.seen_at == self._time:
                track.seen_at, track.filter = time, BoxFilter(track.xyxy)
        self._advance(time)

    def update(self, detections: Detections, time: float) -> Detections:
        """The same detections with `track_id`. They must come most confident first."""
        elapsed, alive = self._advance(time), self.tracks
        for track in alive:
            track.filter.predict(elapsed)
        found = detections[:MAX_OBJECTS]
        is_sure = found.confidence >= self.start_confidence
        same_class = np.equal.outer([track.latest.class_id[0] for track in alive], found.class_id)
        pairs = _match([fits * same_class for fits in _rounds(alive, found.xyxy, is_sure, elapsed)])

        track_ids = np.full(len(detections), NO_TRACK)
        for row, column in pairs.items():
            track_ids[column] = self._continue(alive[row], found[column : column + 1], time)
        unmatched = np.flatnonzero(is_sure & (track_ids[: len(found)] == NO_TRACK))
        self.tracks = [track for track in alive if track.id]
        self.tracks += [Track(found[column : column + 1], time) for column in unmatched]
        return replace(detections, track_id=track_ids)

    def _advance(self, time: float) -> float:
        """End the tracks that are lost by then, and return the seconds since the last frame."""
        gap, self._time = 0 if self._time is None else max(0, time - self._time), time
        # A single long pause must not pass for a low frame rate.
        interval = min(gap, max(self._gaps, default=gap))
        if gap:
            self._gaps.append(gap)
        patience = max(SECONDS_UNTIL_LOST, FRAMES_UNTIL_LOST * interval)
        self.tracks = [each for each in self.tracks if time - each.seen_at <= patience]
        return gap

    def _continue(self, track: Track, sighting: Detections, time: float) -> int:
        if track.id is None:
            track.id = self._last_id = self._last_id + 1
        track.latest, track.seen_at = sighting, time
        track.filter.correct(track.xyxy)
        return track.id


def _rounds(tracks: Sequence[Track], xyxy: Floats, is_sure: Flags, elapsed: float) -> list[Floats]:
    """How well each track fits each box, as [tracks, boxes], in each round of matching."""
    has_id = np.array([track.id is not None for track in tracks], bool)[:, None]
    expected, last_seen = [track.filter.xyxy for track in tracks], [track.xyxy for track in tracks]
    margin = min(MARGIN_A_SECOND * elapsed, MAX_MARGIN)
    wide_margin = min(WIDE_MARGIN_A_SECOND * elapsed, 2 * MAX_MARGIN)
    near = _overlaps(expected, xyxy, margin, MIN_IOU) * is_sure
    return [
        near * has_id,
        _overlaps(expected, xyxy, 0, MIN_WEAK_IOU) * has_id * ~is_sure,
        near * ~has_id,
        # Beyond ByteTrack: an object may stop or turn unseen, and a new one has no speed yet.
        _overlaps(last_seen, xyxy, wide_margin, MIN_IOU) * is_sure,
    ]


def _overlaps(first: Sequence[Floats], second: Floats, margin: float, least: float) -> Floats:
    boxes = np.array(first, np.float32).reshape(-1, 4)
    overlaps = pairwise_iou(_widened(boxes, margin), _widened(second, margin))
    overlaps[overlaps < least] = 0
    return overlaps


def _widened(xyxy: Floats, margin: float) -> Floats:
    sides = margin * (xyxy[:, 2:] - xyxy[:, :2])
    return np.hstack([xyxy[:, :2] - sides, xyxy[:, 2:] + sides])


def _match(rounds: Sequence[Floats]) -> dict[int, int]:
    """Pair rows with columns, the best fit first. Each round has what the earlier ones left."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for fits in rounds:
        rows, columns = np.nonzero(fits)
        order = np.argsort(-fits[rows, columns], kind="stable")
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if row not in pairs and column not in taken:
                pairs[row] = column
                taken.add(column)
    return pairs
