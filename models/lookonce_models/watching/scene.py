"""The rules of watching one source, for the server's cameras, streams and files alike."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lookonce_client.options import Region, StreamQuery
from lookonce_client.results import Event, EventType, StreamResult, Totals, Ways
from lookonce_models.findings import Findings, described
from lookonce_models.postprocess.boxes import area, corner
from lookonce_models.postprocess.detections import Detections
from lookonce_models.postprocess.nms import suppress
from lookonce_models.postprocess.thresholds import Thresholds
from lookonce_models.utils.arrays import Floats, Pixels
from lookonce_models.watching.alerts import Alerts
from lookonce_models.watching.focus import focus_of
from lookonce_models.watching.motion import MotionDetector
from lookonce_models.watching.pace import Pace
from lookonce_models.watching.regions import Line, Position, Zone, clearance_of, depth_in, place_of
from lookonce_models.watching.tracking import (
    MAX_OBJECTS,
    MIN_CONFIDENCE,
    SAME_OBJECT_IOU,
    Track,
    Tracker,
)

# However still a picture is, the network sees it this often.
MAX_SECONDS_UNSEEN = 4.0
# An object that stands still and was missed gets a few more chances before it is lost.
MAX_SECONDS_WHILE_MISSING = 0.5
# An object this near a line, as a share of the picture, may cross it within a few looks.
NEAR_A_LINE = 0.25

Kind = TypeVar("Kind", Zone, Line)


class Scene:
    """What one source has shown so far.

    Give it each frame in order: `observe` what the network found with `options`, or `hold` a frame
    that it `can_skip`. The events gather until they are taken.
    """

    def __init__(self, query: StreamQuery, fps: float = 0) -> None:
        """`fps` is how often a camera should be looked at, if its rate is to be watched."""
        self.pace, self._is_crowded = Pace(fps), False
        # What is in view, with track ids. None until a frame is observed, and after a loss.
        self.findings: Findings | None = None
        self._tracker, self._motion = Tracker(), MotionDetector()
        self._zones: dict[str, Zone] = {}
        self._lines: dict[str, Line] = {}
        # The tracks that have had their `appeared`, and not yet their `left`.
        self._announced: dict[int, Track] = {}
        self._events: list[Event] = []
        self._alerts = Alerts()
        # The tracks that have not been seen since a file started again.
        self._jumped: set[int] = set()
        self._observed_at = self._moved_at = self._began_at = -math.inf
        # The last frame's confident boxes, also those that `select` left out.
        self._sure_xyxy: Floats = np.zeros((0, 4), np.float32)
        self.change(query)

    def change(self, query: StreamQuery) -> None:
        """A zone or line that stays as it was keeps its counts. Any other zone is exited."""
        self._query = query
        self.options = query.for_images
        if query.is_tracking:  # A tracker also wants the boxes that are not reported.
            more: dict[str, object] = {
                "confidence": min(query.confidence, MIN_CONFIDENCE),
                "max_detections": MAX_OBJECTS,
            }
            if own := query.class_confidence:  # NMS across classes then waits for `_for_tracker`.
                lowered = {label: min(each, MIN_CONFIDENCE) for label, each in own.items()}
                more |= {"class_confidence": lowered, "agnostic_nms": False}
            self.options = self.options.model_copy(update=more)
            self._refocus()
        self._ignored = [np.array(corners, np.float32) for corners in query.ignore]
        self._tracker.thresholds = Thresholds(query.confidence, query.class_confidence)
        zones = _kept_or_new(Zone, self._zones, query.zones)
        for name, zone in self._zones.items():
            if zone is not zones.get(name):
                for track_id, track in self._announced.items():
                    self._note_exit(name, zone.forget(track_id), track, self._moved_at)
        self._zones = zones
        self._lines = _kept_or_new(Line, self._lines, query.lines)

    @property
    def zones(self) -> dict[str, dict[str, int]]:
        return {name: zone.counts for name, zone in self._zones.items()}

    @property
    def lines(self) -> dict[str, Ways]:
        return {name: line.counts for name, line in self._lines.items()}

    @property
    def totals(self) -> Totals:
        return Totals(
            zones={name: zone.totals for name, zone in self._zones.items()},
            lines={name: line.totals for name, line in self._lines.items()},
        )

    @property
    def has_alert(self) -> bool:
        """Whether one is among the events that wait to be taken."""
        return any(event.type == "alert" for event in self._events)

    @property
    def is_urgent(self) -> bool:
        """Whether a late look might miss a crossing."""
        return any(
            line.distance_to(place_of(track.xyxy, self._query.anchor)) < NEAR_A_LINE
            for track in self._tracker.tracks
            for line in self._lines.values()
            if not track.has_rested and line.counts_label(track.label)
        )

    def can_skip(self, brightness: Pixels, time: float) -> bool:
        """Whether nothing moves in this frame, no track is in doubt, and no check is due."""
        if self._motion.has_moved(brightness) or not self.findings or self._tracker.has_new:
            return False
        seconds = MAX_SECONDS_WHILE_MISSING if self._tracker.has_missing else MAX_SECONDS_UNSEEN
        return 0 <= time - self._observed_at < seconds

    def hold(self, time: float) -> None:
        """Take a frame in which nothing has changed."""
        self._tracker.hold(time)
        self._note_events(time)
        self._note_pace(time)
        if self.findings:
            self._events += self._alerts.check(self._query, self.findings, time)

    def observe(self, findings: Findings, time: float) -> Findings:
        """Take a frame's findings, and return those to report, with their track ids."""
        if self._is_another_model(findings):  # Its class ids mean other things.
            self._end_tracks(time)
        if self._query.is_tracking:
            is_sure = self._tracker.may_start(findings.detections)
            self._sure_xyxy = findings.detections.xyxy[is_sure] / corner(*findings.size)
            self._note_crowding(findings, time)
            findings = self._track(self.select(findings), time)
            self._refocus()
        else:
            findings = self.select(findings)
        self._note_pace(time)
        self._events += self._alerts.check(self._query, findings, time)
        self.findings, self._observed_at = findings, time
        self._motion.accept(time, (track.xyxy for track in self._tracker.tracks))
        return findings

    def select(self, findings: Findings) -> Findings:
        """Leave out the boxes that `ignore` and the limits on size rule out."""
        query, found = self._query, findings.detections
        if not query.leaves_boxes_out:
            return findings
        boxes = found.xyxy / corner(*findings.size)
        is_kept = (query.min_area <= area(boxes)) & (area(boxes) <= query.max_area)
        for row, box in enumerate(boxes):
            point = place_of(box, query.anchor)
            is_kept[row] &= all(depth_in(corners, point) < 0 for corners in self._ignored)
        return replace(findings, detections=found[is_kept])

    def lose(self, time: float) -> None:
        """End every track, so that nothing is counted across a gap. Lines keep their counts."""
        self.findings, self.pace = None, Pace(self.pace.wanted)
        self._end_tracks(time)

    def begin_again(self, time: float) -> None:
        """A file has jumped back to its start. What has jumped over a line has not crossed it."""
        if time != self._began_at:
            self._began_at, self._jumped = time, set(self._announced)

    def take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def answer(self, findings: Findings, time: float, frame: int, dropped: int = 0) -> StreamResult:
        """Observe a frame, and make its reply. That has all events since the last reply."""
        fields, events = self.observe(findings, time).fields(), self.take_events()
        if self._zones or self._lines:
            fields |= {
                "zones": self.zones,
                "lines": self.lines,
                "totals": self.totals,
                "events": events,
            }
        return StreamResult(**fields, time=round(time, 6), frame=frame, dropped=dropped)

    def _is_another_model(self, findings: Findings) -> bool:
        if self.findings and self.findings.model_identity != findings.model_identity:
            return True
        # Another server keeps a model's name when it replaces it. Only the labels can show that.
        known = {track.latest.class_id[0]: track.label for track in self._tracker.tracks}
        found = zip(findings.detections.class_id, findings.detections.data["label"], strict=True)
        return any(known.get(class_id, label) != label for class_id, label in found)

    def _track(self, findings: Findings, time: float) -> Findings:
        """Tracks are in fractions of the picture, as regions are, so that its size may change."""
        found = self._for_tracker(findings.detections)
        fractions = found.xyxy / corner(*findings.size)
        tracked = self._tracker.update(
            replace(found, xyxy=fractions, data={**found.data, "pixels": found.xyxy}), time
        )
        self._note_events(time)
        data = {name: tracked.data[name] for name in found.data}
        found = replace(tracked, xyxy=tracked.data["pixels"], data=data)
        reported = found[self._tracker.thresholds.are_reached(found)][: self._query.max_detections]
        return replace(findings, detections=reported)

    def _for_tracker(self, found: Detections) -> Detections:
        """A box that is too weak for its class must not hide one that is to be reported."""
        query = self._query
        if not query.class_confidence:
            return found
        across = query.iou if query.agnostic_nms else 1
        found = self._tracker.thresholds.without_weak_rivals(found, min(across, SAME_OBJECT_IOU))
        return suppress(found, 1, MAX_OBJECTS, across)

    def _refocus(self) -> None:
        boxes = (*self._sure_xyxy, *(track.xyxy for track in self._tracker.tracks))
        if (focus := focus_of(self._query, boxes)) != self.options.focus:
            self.options = self.options.model_copy(update={"focus": focus})

    def _end_tracks(self, time: float) -> None:
        self._tracker.reset()
        self._note_events(time)

    def _note_crowding(self, findings: Findings, time: float) -> None:
        limit = MAX_OBJECTS if len(self._sure_xyxy) >= MAX_OBJECTS else findings.box_limit
        was_crowded, self._is_crowded = self._is_crowded, bool(limit)
        if limit and not was_crowded:
            detail = f"only the {limit:,} most confident objects in a frame are counted"
            if limit == findings.box_limit:
                detail = f"the model finds no more than {limit:,} objects at once; try `tiles`"
            self._events.append(Event(time=round(time, 3), type="too_many_objects", detail=detail))

    def _note_pace(self, time: float) -> None:
        pace = self.pace
        if pace.wanted and pace.look(time):
            kind: EventType = "camera_slow" if pace.is_slow else "camera_recovered"
            detail = f"it gets {pace.fps:.2g} of its {pace.wanted:g} looks a second"
            self._events.append(Event(time=round(time, 3), type=kind, detail=detail))

    def _position(self, track_id: int, track: Track, xyxy: Floats) -> Position:
        point = place_of(xyxy, self._query.anchor)
        return Position(track_id, track.label, point, clearance_of(xyxy))

    def _note_events(self, time: float) -> None:
        tracks = {track.id: track for track in self._tracker.tracks if track.id}
        announced, self._announced, self._moved_at = self._announced, tracks, time
        for track_id, track in announced.items():
            if track_id not in tracks:
                self._leave(track_id, track, time)
        for track_id, track in tracks.items():
            if track_id not in announced:
                self._note("appeared", track, time)
                for line in self._lines.values():
                    line.move(self._position(track_id, track, track.first_xyxy))
            self._move(track_id, track, time)

    def _move(self, track_id: int, track: Track, time: float) -> None:
        position = self._position(track_id, track, track.xyxy)
        if track_id in self._jumped and track.seen_at == time:
            self._jumped.remove(track_id)
            for line in self._lines.values():
                line.forget(track_id)
        for name, line in self._lines.items():
            if direction := line.move(position):
                self._note("crossed", track, time, line=name, direction=direction)
        for name, zone in self._zones.items():
            if zone.enter(position, time):
                self._note("entered", track, time, zone=name)
            else:
                self._note_exit(name, zone.exit(position, time), track, time)

    def _leave(self, track_id: int, track: Track, time: float) -> None:
        for line in self._lines.values():
            line.forget(track_id)
        for name, zone in self._zones.items():
            self._note_exit(name, zone.forget(track_id), track, time)
        self._note("left", track, time)

    def _note_exit(self, zone: str, entered_as: str | None, track: Track, time: float) -> None:
        if entered_as is not None:
            self._note("exited", track, time, zone=zone, label=entered_as)

    def _note(self, kind: EventType, track: Track, time: float, **more: Any) -> None:
        [seen] = described(track.latest.with_boxes(track.latest.data["pixels"]))
        del seen["class_id"]
        event = Event(time=round(time, 3), type=kind, track_id=track.id, **(seen | more))
        self._events.append(event)
        self._alerts.follow(event)


def _kept_or_new(
    kind: type[Kind], old: dict[str, Kind], shapes: Mapping[str, Region]
) -> dict[str, Kind]:
    return {
        name: old[name] if name in old and old[name].shape == shape else kind(shape)
        for name, shape in shapes.items()
    }
