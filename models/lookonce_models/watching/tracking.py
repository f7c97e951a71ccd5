"""Follow objects from frame to frame: ByteTrack, on a clock in place of a count of frames."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from lookonce_models.labels import canonical
from lookonce_models.postprocess.boxes import area, pairwise_intersection, pairwise_iou
from lookonce_models.postprocess.detections import NO_TRACK, Detections
from lookonce_models.postprocess.nms import clashes
from lookonce_models.postprocess.thresholds import Thresholds
from lookonce_models.utils.arrays import Flags, Floats, Ints, Tensor

# The Kalman filter's variances, in box heights and seconds. It trusts a box far less than
# ByteTrack's does: where objects pass each other, a small network's boxes slide between them.
OF_MEASUREMENT, OF_FIRST_POSITION, OF_FIRST_SPEED = 0.06, 0.01, 3.5
OF_POSITION_A_SECOND, OF_SPEED_A_SECOND = 0.02, 0.1
# A box is cut short whenever something hides a part of its object, so sizes follow slowly.
SECONDS_TO_RESIZE = 1.2
# A box this confident starts a track. A weaker one only continues one, and under the second of
# these only if it fits well.
START_CONFIDENCE, SURE_CONFIDENCE, MIN_CONFIDENCE = 0.25, 0.2, 0.1
MIN_IOU, MIN_WEAK_IOU = 0.2, 0.5
# A box of a very different height shows another object, nearer or further away.
MIN_HEIGHT_RATIO = 0.6
# A box that overlaps a followed one of its class this much may be a second box of that object.
MAX_IOU_TO_START = 0.3
# A track outlasts this long without its object or, where frames are rare, this many frames.
SECONDS_UNTIL_LOST, FRAMES_UNTIL_LOST = 3.0, 3.5
# Between distant frames an object leaves its own box, so boxes are matched with a margin: this
# many times their size for each second, up to a limit.
MARGIN_A_SECOND, WIDE_MARGIN_A_SECOND, MAX_MARGIN = 2.5, 5.0, 0.5
# Boxes that overlap this much show one object, whatever their labels. A rider and a bicycle
# overlap less.
SAME_OBJECT_IOU = 0.7
# A box as wide as this share of the picture is a part of the next frame's that holds so much of it.
MIN_WIDTH_OF_PART, MIN_SHARE_OF_PART = 0.2, 0.8
# Someone who sits or lies on these may have nearly the same box, and is still another object.
SEATS = {"bed", "bench", "chair", "couch"}
# An object is at rest while this share of its box lies where it stopped. What has rested for the
# least of these times outlasts an occlusion for as long again, up to the most.
MIN_SHARE_AT_REST, MIN_SECONDS_AT_REST, MAX_SECONDS_HIDDEN = 0.8, 2.0, 30.0
# That place reaches this share further, or the last sliver of a hidden object would jitter off it.
SLACK_AT_REST = (0.05, 0.05)
# Matching takes time and memory by the square of this.
MAX_OBJECTS = 1000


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

    def correct(self, xyxy: Floats, confidence: float, seconds: float) -> None:
        """Take a box that was seen this long after the one before."""
        doubt = OF_MEASUREMENT / max(confidence, MIN_CONFIDENCE)
        gain = self._covariance[0] / (self._covariance[0, 0] + doubt)
        error = xyxy - self.xyxy
        shift = np.tile((error[:2] + error[2:]) / 2, 2)
        self.xyxy += gain[0] * shift - math.expm1(-seconds / SECONDS_TO_RESIZE) * (error - shift)
        self._velocity += gain[1] * shift[:2]
        self._covariance -= np.outer(gain, self._covariance[0])


class Track:
    """One object. `latest` is the one detection in which it was last seen, with its own class."""

    def __init__(self, first: Detections, time: float) -> None:
        # It is given on the second sighting, so a false alarm in one frame has none.
        self.id: int | None = None
        self.first_xyxy, self.filter = first.xyxy[0], BoxFilter(first.xyxy[0])
        # Each class that it has been seen as: how often, and under which label.
        self.votes: Counter[int] = Counter()
        self._labels: dict[int, Tensor] = {}
        self.rest_xyxy, self._stopped_at, self.seconds_at_rest = first.xyxy[0], time, 0.0
        self.see(first, time)

    @property
    def xyxy(self) -> Floats:
        box: Floats = self.latest.xyxy[0]
        return box

    @property
    def label(self) -> str:
        return str(self.latest.data["label"][0])

    @property
    def has_rested(self) -> bool:
        return self.seconds_at_rest >= MIN_SECONDS_AT_REST

    def see(self, sighting: Detections, time: float) -> None:
        seen_as = int(sighting.class_id[0])
        self.votes[seen_as] += 1
        self._labels[seen_as] = sighting.data["label"]
        if (usual := max(self.votes, key=self.votes.__getitem__)) != seen_as:
            data = {**sighting.data, "label": self._labels[usual]}
            sighting = replace(sighting, class_id=np.array([usual], np.intp), data=data)
        self.latest = sighting
        self.stay(time)

    def stay(self, time: float) -> None:
        """It is at `xyxy` then. Something that passes in front of it only shrinks its box."""
        self.seen_at = time
        shared = pairwise_intersection(
            _widened(self.rest_xyxy[None], SLACK_AT_REST), self.xyxy[None]
        )
        if shared[0, 0] < MIN_SHARE_AT_REST * area(self.xyxy):
            self.rest_xyxy, self._stopped_at, self.seconds_at_rest = self.xyxy, time, 0.0
        elif shared[0, 0] >= SAME_OBJECT_IOU * area(self.rest_xyxy):
            self.seconds_at_rest = time - self._stopped_at
        elif not self.has_rested:
            self.rest_xyxy, self._stopped_at, self.seconds_at_rest = self.xyxy, time, 0.0


class Tracker:
    """Tracks the objects of one stream or video, whose frames it must see in order."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        # A box that is not reported starts no track.
        self.thresholds = Thresholds()
        self._time: float | None = None
        self._gaps: deque[float] = deque(maxlen=4)
        self._last_id, self._patience = 0, SECONDS_UNTIL_LOST

    @property
    def has_new(self) -> bool:
        """Whether an object awaits its second sighting."""
        return any(track.id is None for track in self.tracks)

    @property
    def has_missing(self) -> bool:
        """Whether an object was not seen in the last frame."""
        return any(track.seen_at != self._time for track in self.tracks)

    def may_start(self, found: Detections) -> Flags:
        """Which boxes score enough to start a track."""
        return (found.confidence >= START_CONFIDENCE) & self.thresholds.are_reached(found)

    def reset(self) -> None:
        """End every track. No id is given out again."""
        self.tracks = []

    def hold(self, time: float) -> None:
        """Take a frame that is the same as the last: whatever was seen then stands still."""
        for track in self.tracks:
            if track.seen_at == self._time:
                track.filter = BoxFilter(track.xyxy)
                track.stay(time)
        self._advance(time)

    def update(self, detections: Detections, time: float) -> Detections:
        """The detections with `track_id`, one for each object, and with its track's class.

        They must come most confident first, and have `data["label"]`.
        """
        previous, elapsed = self._time, self._advance(time)
        alive, found = self.tracks, _one_for_each_object(detections[:MAX_OBJECTS])
        for track in alive:
            track.filter.predict(elapsed)
        pairs = _match(self._rounds(found, elapsed, previous))

        track_ids = np.full(len(found), NO_TRACK)
        class_ids, labels = found.class_id.copy(), found.data["label"].copy()
        for row, column in pairs.items():
            track = alive[row]
            track_ids[column] = self._continue(track, found[column : column + 1], time, elapsed)
            class_ids[column], labels[column] = track.latest.class_id[0], track.label
        self.tracks = [track for track in alive if track.id]
        self.tracks += [
            Track(found[column : column + 1], time) for column in self._new(found, track_ids)
        ]
        data = {**found.data, "label": labels}
        return replace(found, class_id=class_ids, track_id=track_ids, data=data)

    def _new(self, found: Detections, track_ids: Ints) -> Ints:
        """Which of the boxes start a track."""
        is_followed = track_ids != NO_TRACK
        columns = np.flatnonzero(self.may_start(found) & ~is_followed)
        if not len(columns):
            return columns
        return columns[~clashes(found[is_followed], found[columns], MAX_IOU_TO_START).any(axis=0)]

    def _rounds(self, found: Detections, elapsed: float, previous: float | None) -> list[Floats]:
        """How well each track fits each box, as [tracks, boxes], in each round of matching."""
        tracks, xyxy = self.tracks, found.xyxy
        if not (tracks and len(found)):
            return []
        expected = np.array([track.filter.xyxy for track in tracks])
        last_seen = np.array([track.xyxy for track in tracks])
        at_rest = np.array([track.rest_xyxy for track in tracks])
        has_id = np.array([[track.id is not None] for track in tracks])
        has_rested = np.array([[track.has_rested] for track in tracks])
        was_in_view = np.array([[track.seen_at == previous] for track in tracks])
        # What is hidden for long has stayed where it was, and takes no box of a passer-by.
        may_move = np.array([[not self._is_overdue(track.seen_at)] for track in tracks])
        classes, columns = np.unique(found.class_id, return_inverse=True)
        is_known = np.array(
            [[each in track.votes for each in classes.tolist()] for track in tracks]
        )
        is_known = is_known[:, columns]

        margin = min(MARGIN_A_SECOND * elapsed, MAX_MARGIN)
        wide_margin = min(WIDE_MARGIN_A_SECOND * elapsed, 2 * MAX_MARGIN)
        is_sure, may_start = found.confidence >= SURE_CONFIDENCE, self.may_start(found)
        likeness = _height_ratios(expected, xyxy)
        is_like = np.maximum(likeness, _height_ratios(last_seen, xyxy)) >= MIN_HEIGHT_RATIO
        overlap, weight = (
            pairwise_iou(expected, xyxy),
            likeness**2 * (is_like & is_known & may_move),
        )
        # Higher in the picture is further away than a person can have walked, but not a car driven.
        walks = np.array([[canonical(track.label) == "person"] for track in tracks])
        near = _overlaps_within(expected, xyxy, margin, only_sideways=walks) * weight
        nearby = _overlaps_within(last_seen, xyxy, wide_margin, only_sideways=walks & has_id)
        nearby = nearby * may_start
        shared = pairwise_intersection(_widened(at_rest, SLACK_AT_REST), xyxy)
        share_at_rest = shared / np.maximum(area(xyxy), 1e-12)
        is_alike = pairwise_iou(_centred(last_seen), _centred(xyxy)) >= SAME_OBJECT_IOU
        is_within = (
            pairwise_intersection(last_seen, xyxy) >= MIN_SHARE_OF_PART * area(last_seen)[:, None]
        )
        is_long = last_seen[:, 2:3] - last_seen[:, :1] >= MIN_WIDTH_OF_PART
        is_its_whole = is_within & is_long & is_like & ~walks
        resting = pairwise_iou(at_rest, xyxy) * has_rested
        may_be_one = _may_be_one((track.label for track in tracks), found.data["label"])
        return [
            near * has_id * is_sure,
            overlap * (overlap >= MIN_WEAK_IOU) * has_id * ~is_sure * weight,
            near * ~has_id * may_start,
            # Beyond ByteTrack: what was hidden comes out bit by bit, where it stood.
            resting * (share_at_rest >= MIN_SHARE_AT_REST) * is_known,
            # An object may stop or turn unseen, and a new one has no speed yet.
            nearby * weight,
            # Last, it may have another label.
            overlap * (overlap >= SAME_OBJECT_IOU) * may_move * (has_id | may_start) * may_be_one,
            resting * (resting >= SAME_OBJECT_IOU) * may_be_one,
            nearby * is_alike * was_in_view * may_be_one,
            # The part of a vehicle that came into sight first may have looked like another.
            overlap * is_its_whole * was_in_view * may_start * may_be_one,
        ]

    def _is_overdue(self, seen_at: float) -> bool:
        return (self._time or 0) - seen_at > self._patience

    def _advance(self, time: float) -> float:
        """End the tracks that are lost by then, and return the seconds since the last frame."""
        gap, self._time = 0 if self._time is None else max(0, time - self._time), time
        # A single long pause must not pass for a low frame rate.
        interval = min(gap, max(self._gaps, default=gap))
        if gap:
            self._gaps.append(gap)
        self._patience = max(SECONDS_UNTIL_LOST, FRAMES_UNTIL_LOST * interval)
        self.tracks = [
            each
            for each in self.tracks
            if not self._is_overdue(
                each.seen_at + each.has_rested * min(each.seconds_at_rest, MAX_SECONDS_HIDDEN)
            )
        ]
        return gap

    def _continue(self, track: Track, sighting: Detections, time: float, elapsed: float) -> int:
        if track.id is None:
            track.id = self._last_id = self._last_id + 1
        track.see(sighting, time)
        track.filter.correct(track.xyxy, float(sighting.confidence[0]), elapsed)
        return track.id


def _one_for_each_object(found: Detections) -> Detections:
    """NMS is by class, so it leaves a box for each label that an object may have."""
    if not (is_other := found.class_id[:, None] != found.class_id).any():
        return found
    is_same_object = is_other & (pairwise_iou(found.xyxy, found.xyxy) >= SAME_OBJECT_IOU)
    is_same_object &= _may_be_one(found.data["label"], found.data["label"])
    return found[~np.triu(is_same_object).any(axis=0)]


def _may_be_one(first: Iterable[str], second: Iterable[str]) -> Flags:
    """Which of these labels one object may have together, as [n, m]."""
    rows, columns = ([canonical(label) in SEATS for label in each] for each in (first, second))
    return np.asarray(np.equal.outer(rows, columns))


def _overlaps_within(first: Floats, second: Floats, margin: float, only_sideways: Flags) -> Floats:
    """Overlaps with a margin, which for the rows in `only_sideways` has no height."""
    sideways = _overlaps(first, second, (margin, 0))
    if only_sideways.all():
        return sideways
    return np.where(only_sideways, sideways, _overlaps(first, second, (margin, margin)))


def _overlaps(first: Floats, second: Floats, margin: tuple[float, float]) -> Floats:
    overlaps = pairwise_iou(_widened(first, margin), _widened(second, margin))
    overlaps[overlaps < MIN_IOU] = 0
    return overlaps


def _height_ratios(first: Floats, second: Floats) -> Floats:
    """The lower height over the higher, as [n, m]."""
    heights = first[:, 3, None] - first[:, 1, None], second[:, 3] - second[:, 1]
    return np.asarray(np.minimum(*heights) / np.maximum(np.maximum(*heights), 1e-12))


def _centred(xyxy: Floats) -> Floats:
    """The same boxes around one point, so that only their shapes differ."""
    halves = (xyxy[:, 2:] - xyxy[:, :2]) / 2
    return np.hstack([-halves, halves])


def _widened(xyxy: Floats, margin: tuple[float, float]) -> Floats:
    sides = np.array(margin, np.float32) * (xyxy[:, 2:] - xyxy[:, :2])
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
