"""lookonce detect"""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tqdm import tqdm
from typer import Argument, Exit, Option

from lookonce.cli.flags import ApiKey, AsJson, Labels, OfFamily, OnDevice, Size
from lookonce_models import embedded
from lookonce_models.errors import OptionError
from lookonce_models.options import Options

if TYPE_CHECKING:
    from lookonce.annotate import Outcome
    from lookonce_models.api.results import Result

DEFAULTS = Options()
ROW = "{:<{width}}  {:<18}  {:>10}  {:>7} {:>7} {:>7} {:>7}"
REQUESTS_IN_FLIGHT = 4


def detect(
    sources: Annotated[
        list[str], Argument(help="Images, folders, videos, camera numbers or rtsp:// URLs.")
    ],
    model: Annotated[
        str | None, Option(help="`default`, an ONNX file, or one of the server's models.")
    ] = None,
    confidence: Annotated[float, Option(help="Lowest score to report.")] = DEFAULTS.confidence,
    iou: Annotated[float, Option(help="Overlap that drops the weaker box.")] = DEFAULTS.iou,
    classes: Annotated[str | None, Option(help="Labels to keep, comma-separated.")] = None,
    track: Annotated[bool, Option("--track", help="Follow objects through a video.")] = False,
    out: Annotated[
        Path | None, Option(help="A folder for annotated copies.", file_okay=False)
    ] = None,
    server: Annotated[str | None, Option(help="Ask this server instead of detecting here.")] = None,
    api_key: ApiKey = None,
    family: OfFamily = None,
    labels: Labels = None,
    size: Size = None,
    device: OnDevice = "auto",
    as_json: AsJson = False,
) -> None:
    """Find the objects in images, videos or a camera's view."""
    from lookonce.annotate import Annotator
    from lookonce.sources import find_sources

    options = Options.parse({"confidence": confidence, "iou": iou, "classes": classes})
    found = find_sources(sources, out)
    if server:
        if family or labels or size or device != "auto":
            raise OptionError("--family, --labels, --size and --device are the server's to set")
        from lookonce.client import Client

        ask = partial(Client(server, api_key=api_key).detect, **dict(options), model=model or "")
        annotator = Annotator(ask, REQUESTS_IN_FLIGHT, track)
    else:
        from lookonce_models.detector import Detector

        detector = Detector(
            model or embedded.NAME, device=device, size=size, family=family, labels=labels
        )
        run = partial(detector.detect, **dict(options))
        annotator = Annotator(run, detector.backend.concurrency, track)

    width = max(len(each.name) + 7 * each.is_video for each in found)
    if not as_json:
        print(ROW.format("source", "label", "confidence", "x1", "y1", "x2", "y2", width=width))
    failed = False
    progress = tqdm(total=len(found), unit="image", leave=False, delay=0.5, disable=None)
    with progress, closing(annotator.run(found)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome.result, Exception):
                failed = True
                tqdm.write(f"error: {outcome.source.name}: {outcome.result}", sys.stderr)
            else:
                tqdm.write("\n".join(_lines(outcome, outcome.result, as_json, width)))
                sys.stdout.flush()
            if outcome.frame == 0:
                progress.total = (progress.total or 0) + (outcome.frames or float("inf")) - 1
            progress.update()
    if failed:
        raise Exit(1)


def _lines(outcome: "Outcome", result: "Result", as_json: bool, width: int) -> Iterator[str]:
    name, frame = outcome.source.name, outcome.frame
    if as_json:
        place = {"source": name} | ({} if frame is None else {"frame": frame})
        yield json.dumps(place | result.model_dump())
        return
    name += "" if frame is None else f":{frame}"
    for each in result.detections:
        label = each.label if each.track_id is None else f"{each.label} #{each.track_id}"
        yield ROW.format(name, label, f"{each.confidence:.2f}", *each.box.xyxy, width=width)
    if not result.detections:
        yield f"{name:<{width}}  (nothing)"
