"""lookonce detect"""

import json
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tqdm import tqdm
from typer import Argument, Exit, Option

from lookonce.cli.flags import ApiKey, AsJson, Labels, OfFamily, OnDevice, Size, with_flags_of
from lookonce_client.options import StreamQuery
from lookonce_client.results import Direction, Result, StreamResult, Totals, Ways
from lookonce_models import embedded
from lookonce_models.errors import OptionError
from lookonce_models.watching.classes import checking_labels, with_labels

if TYPE_CHECKING:
    from lookonce.annotate import Outcome
    from lookonce.sources import Source

REQUESTS_IN_FLIGHT = 4
POINTS = "NAME=x,y,x,y and so on, in fractions of the picture."
OF_CLASSES = "End it with :car,bus for only those classes."
ROW = "{:<{width}}  {:<18}  {:>10}  {:>7} {:>7} {:>7} {:>7}"


@with_flags_of(StreamQuery, without=("model", "grid", "zones", "lines", "ignore"))
def detect(
    sources: Annotated[
        list[str], Argument(help="Images, folders, videos, camera numbers or URLs.")
    ],
    model: Annotated[
        str | None, Option(help="As for `serve`, or one of the server's models.")
    ] = None,
    zone: Annotated[
        list[str] | None, Option(help=f"Count objects inside. {POINTS} {OF_CLASSES}")
    ] = None,
    line: Annotated[
        list[str] | None, Option(help=f"Count crossings. {POINTS} {OF_CLASSES}")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(help="Leave out the objects in this polygon: x,y,x,y,x,y.")
    ] = None,
    fps: Annotated[
        float | None, Option(help="Frames to look at each second. Default: all.", min=0.01)
    ] = None,
    out: Annotated[
        Path | None, Option(help="A folder for annotated copies.", file_okay=False)
    ] = None,
    save: Annotated[
        Literal["coco", "yolo", "voc", "csv", "crops"] | None,
        Option(help="Write this to --out, in place of annotated copies."),
    ] = None,
    server: Annotated[str | None, Option(help="Ask this server instead of detecting here.")] = None,
    api_key: ApiKey = None,
    family: OfFamily = None,
    labels: Labels = None,
    size: Size = None,
    device: OnDevice = "auto",
    as_json: AsJson = False,
    **options: object,
) -> None:
    """Find the objects in images, videos or a camera's view."""
    from lookonce.annotate import Annotator
    from lookonce.sources import find_sources

    if save and not out:
        raise OptionError("--save needs --out, the folder to save in")
    given = {name: value for name, value in options.items() if value is not None}
    regions = {"zones": _regions(zone), "lines": _regions(line)}
    given["ignore"] = [_points(each) for each in ignore or ()]
    query = StreamQuery.parse({**given, **regions, "model": model or ""})
    found = find_sources(sources, None if save else out)
    if server:
        if family or labels or size or device != "auto":
            raise OptionError("--family, --labels, --size and --device are the server's to set")
        from lookonce.clients import Client

        client = Client(server, api_key=api_key)
        names = client.labels(query.model) if save or query.names_classes else ()
        find = checking_labels(client.find, client.labels, with_labels(query, names))
        threads = REQUESTS_IN_FLIGHT
    else:
        from lookonce_models.detector import Detector

        detector = Detector(
            model or embedded.NAME, device=device, size=size, family=family, labels=labels
        )
        find, threads, names = detector.find, detector.backend.concurrency, detector.card.labels
    annotator = Annotator(find, with_labels(query, names), threads, fps)

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that copies are finished.

    with ExitStack() as stack:
        outcomes: Iterable[Outcome] = stack.enter_context(closing(annotator.run(found)))
        if save and out:
            from lookonce.saving import saving

            outcomes = stack.enter_context(
                closing(saving(outcomes, save, out, names, query.classes))
            )
        if not _print_all(outcomes, found, as_json):
            raise Exit(1)


def _print_all(outcomes: Iterable["Outcome"], sources: Sequence["Source"], as_json: bool) -> bool:
    """Return whether all went well."""
    width, is_well = max(len(each.name) + 7 * each.is_video for each in sources), True
    if not as_json:
        print(_heading(width))
    totals: dict[str, Totals] = {}
    with ExitStack() as stack:
        if not as_json:  # A camera is ended by Ctrl-C, and has totals too.
            stack.callback(_print_totals, totals, width)
        progress = stack.enter_context(
            tqdm(total=len(sources), unit="image", leave=False, delay=0.5, disable=None)
        )
        for outcome in outcomes:
            if isinstance(outcome.result, Exception):
                is_well = False
                tqdm.write(f"error: {outcome.source.name}: {outcome.result}", sys.stderr)
            else:
                tqdm.write("\n".join(_lines(outcome.source.name, outcome.result, as_json, width)))
                sys.stdout.flush()
            if isinstance(outcome.result, StreamResult) and outcome.result.totals:
                totals[outcome.source.name] = outcome.result.totals
            if getattr(outcome.result, "frame", None) == 0:
                progress.total = (progress.total or 0) + (outcome.frames or float("inf")) - 1
            progress.update()
    return is_well


def _print_totals(totals: dict[str, Totals], width: int) -> None:
    for source, each in totals.items():
        for name, by_label in (*each.lines.items(), *each.zones.items()):
            in_all = sum(map(Counter, by_label.values()), Counter[Direction]())
            parts = "; ".join(f"{label} {_told(by_label[label])}" for label in sorted(by_label))
            print(
                f"{source:<{width}}  total {name}: {_told(in_all)}", *[f"({parts})"] * bool(parts)
            )


def _told(ways: Ways) -> str:
    return f"{ways['in']} in, {ways['out']} out"


def _points(text: str) -> list[list[str]]:
    numbers = text.split(",")
    return [numbers[start : start + 2] for start in range(0, len(numbers), 2)]


def _regions(flags: list[str] | None) -> dict[str, object]:
    regions: dict[str, object] = {}
    for flag in flags or ():
        name, _, points = flag.rpartition("=")
        if not name:
            raise OptionError(f"expected {POINTS.rstrip('.')}; got {flag[:50]!r}")
        if name in regions:
            raise OptionError(f"the name {name[:50]!r} is given twice")
        points, _, classes = points.partition(":")
        regions[name] = {"points": _points(points), "classes": classes or None}
    return regions


def _heading(width: int) -> str:
    return ROW.format("source", "label", "confidence", "x1", "y1", "x2", "y2", width=width)


def _lines(name: str, result: Result, as_json: bool, width: int) -> Iterator[str]:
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
            yield f"{subject} {event.line} {event.direction}: {_told(lines[event.line])}"
        elif event.zone:
            yield f"{subject} {event.zone}: {sum(zones[event.zone].values())} inside"
        elif event.detail:
            yield f"at {event.time:.1f} s, {event.detail}"
