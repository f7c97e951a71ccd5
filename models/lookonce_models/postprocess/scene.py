"""Turn one source's results into tracks, counts and events: for cameras, streams and files."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from lookonce_client.options import Query, StreamQuery
from lookonce_client.results import Direction, Event, EventType, Result, StreamResult
from lookonce_models.postprocess.regions import Line, Zone
from lookonce_models.postprocess.tracking import SURE, WEAK, Track, Tracker

Region = TypeVar("Region", Zone, Line)


class Scene:
    """What one source has shown so far. It must be given the frames in order."""

    def __init__(self, query: StreamQuery) -> None:
        self.tracker = Tracker()
        self._zones: dict[str, Zone] = {}
        self._lines: dict[str, Line] = {}
        self._known: dict[int, Track] = {}
        self.change(query)

    def change(self, query: StreamQuery) -> None:
        """A zone or line that stays as it was keeps its counts."""
        self._query = query
        self._zones = _kept_or_new(Zone, self._zones, query.zones)
        self._lines = _kept_or_new(Line, self._lines, query.lines)

    @property
    def zones(self) -> dict[str, dict[str, int]]:
        return {name: zone.counts for name, zone in self._zones.items()}

    @property
    def lines(self) -> dict[str, dict[Direction, int]]:
        return {name: dict(line.counts) for name, line in self._lines.items()}

    def answer(self, result: Result, time: float, frame: int, dropped: int = 0) -> StreamResult:
        """The reply for a frame, from a result that was found with `options_for` its query."""
        query, counts = self._query, {}
        if query.is_tracking:
            events = self.observe(result, time)
            if query.zones or query.lines:
                counts = {"zones": self.zones, "lines": self.lines, "events": events}
        return StreamResult(
            **dict(result), **counts, time=round(time, 6), frame=frame, dropped=dropped
        )

    def observe(self, result: Result, time: float) -> list[Event]:
        """Give the detections their track ids, and remove those that only the tracker needed."""
        confidence = self._query.confidence
        self.tracker.follow(result, time, max(SURE, confidence))
        result.detections = [each for each in result.detections if each.confidence >= confidence]
        return list(self._events(time))

    def hold(self, time: float) -> list[Event]:
        """Take a frame in which nothing has changed."""
        self.tracker.hold(time)
        return list(self._events(time))

    def end(self, time: float) -> list[Event]:
        """Nothing can be seen any more. The lines keep their counts."""
        self.tracker.reset()
        return list(self._events(time))

    def _events(self, time: float) -> Iterator[Event]:
        tracks = {track.id: track for track in self.tracker.tracks if track.id}
        known, self._known = self._known, tracks
        for track_id, track in known.items():
            if track_id not in tracks:
                yield from self._leave(track_id, track, time)
        for track_id, track in tracks.items():
            if track_id not in known:
                yield _event("appeared", track, time)
                for line in self._lines.values():
                    line.move(track_id, track.first_xyxy)
            yield from self._move(track_id, track, time)

    def _move(self, track_id: int, track: Track, time: float) -> Iterator[Event]:
        for name, line in self._lines.items():
            if direction := line.move(track_id, track.xyxy):
                yield _event("crossed", track, time, line=name, direction=direction)
        for name, zone in self._zones.items():
            if (is_in := zone.move(track_id, track.detection.label, track.xyxy, time)) is not None:
                yield _event("entered" if is_in else "exited", track, time, zone=name)

    def _leave(self, track_id: int, track: Track, time: float) -> Iterator[Event]:
        for line in self._lines.values():
            line.forget(track_id)
        for name, zone in self._zones.items():
            if zone.forget(track_id):
                yield _event("exited", track, time, zone=name)
        yield _event("left", track, time)


def options_for(query: StreamQuery) -> Query:
    """What to detect with. A tracker also wants the boxes that are too weak to report."""
    confidence = min(query.confidence, WEAK) if query.is_tracking else query.confidence
    return query.for_images.model_copy(update={"confidence": confidence})


def _event(kind: EventType, track: Track, time: float, **place: Any) -> Event:
    found = track.detection
    return Event(
        time=round(time, 3), type=kind, label=found.label, track_id=track.id,
        confidence=found.confidence, box=found.box, **place,
    )  # fmt: skip


def _kept_or_new(
    kind: type[Region], old: dict[str, Region], shapes: Mapping[str, Any]
) -> dict[str, Region]:
    return {
        name: old[name] if name in old and old[name].shape == shape else kind(shape)
        for name, shape in shapes.items()
    }
