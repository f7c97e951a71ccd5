"""The lines that `lookonce detect` prints."""

import json
from collections.abc import Iterator

from lookonce_client.results import Result, StreamResult

ROW = "{:<{width}}  {:<18}  {:>10}  {:>7} {:>7} {:>7} {:>7}"


def heading(width: int) -> str:
    return ROW.format("source", "label", "confidence", "x1", "y1", "x2", "y2", width=width)


def lines(name: str, result: Result, as_json: bool, width: int) -> Iterator[str]:
    if as_json:
        yield json.dumps({"source": name} | result.model_dump())
        return
    name += f":{result.frame}" if isinstance(result, StreamResult) else ""
    for each in result.detections:
        label = each.label if each.track_id is None else f"{each.label} #{each.track_id}"
        yield ROW.format(name, label, f"{each.confidence:.2f}", *each.box.xyxy, width=width)
    if not result.detections:
        yield f"{name:<{width}}  (nothing)"
    if isinstance(result, StreamResult):
        yield from (f"{name:<{width}}  {each}" for each in _events(result))


def _events(result: StreamResult) -> Iterator[str]:
    """Each event of a zone or a line, with its counts now."""
    zones, lines = result.zones or {}, result.lines or {}
    for event in result.events or ():
        subject = f"at {event.time:.1f} s, {event.label} #{event.track_id} {event.type}"
        if event.line:
            counts = ", ".join(f"{count} {way}" for way, count in lines[event.line].items())
            yield f"{subject} {event.line} {event.direction}: {counts}"
        elif event.zone:
            yield f"{subject} {event.zone}: {sum(zones[event.zone].values())} inside"
