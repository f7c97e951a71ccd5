"""Measure every interface on the same photos."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from time import perf_counter

from lookonce_client.parallel import in_order
from lookonce_loadtest import image_files, servers
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.plan import Plan
from lookonce_models.detector import Detector
from lookonce_models.loading.probes import probes

CAMERAS, FILES = 32, 128
LONE = "Lone client, ms"

# How to measure each cell of a row, by its column.
Row = dict[str, Callable[[], float]]
Photos = dict[str, tuple[bytes, ...]]


def compare(images: Path, seconds: float, rounds: int) -> None:
    photos = common.photos_by_size(images)
    small = photos[common.SMALL]
    photos["500 px PNG"] = tuple(image_files.at_size(data, (500, 375), "PNG") for data in small[:8])

    with servers.lookonce() as server:
        rows = _rows(Plan(server.url, small, common.CLIENTS, seconds=seconds), photos)
        cells = {(name, column): each for name in rows for column, each in rows[name].items()}
        figures = common.take_turns(cells, rounds)
    columns = [*photos, LONE]
    common.print_heading(["Interface", *columns])
    for name in rows:
        common.print_row(name, *(figures.get((name, column), "") for column in columns))


def _rows(base: Plan, photos: Photos) -> dict[str, Row]:
    detector, seconds = Detector(), base.seconds
    in_process = partial(common.rate_of, detector.detect_many, seconds)

    def by_size(measure: Callable[[tuple[bytes, ...]], float]) -> Row:
        return {size: partial(measure, each) for size, each in photos.items()}

    def served(plan: Plan) -> Row:
        lone: Row = {} if plan.clients == CAMERAS else {LONE: partial(common.lone_latency, plan)}
        return by_size(partial(common.throughput, plan)) | lone

    network: dict[str, Row] = {
        f"the network alone, batches of {batch}": {
            common.SMALL: partial(_network_rate, detector, batch, seconds)
        }
        for batch in (1, detector.backend.max_batch)
    }
    return network | {
        "`/detect`, raw": served(base),
        "`/detect`, multipart": served(replace(base, body="multipart")),
        "`/detect`, base64": served(replace(base, body="base64")),
        "DeepStack": served(replace(base, url=f"{base.url}/v1/vision/detection", body="multipart")),
        "Open Inference": served(replace(base, body="v2")),
        "`/stream`, 1 camera": served(replace(base, stream=True, clients=1)),
        f"`/stream`, {CAMERAS} cameras": served(replace(base, stream=True, clients=CAMERAS)),
        "`Detector.detect_many`": by_size(in_process)
        | {LONE: lambda: median(detector.detect(data).timing_ms.total for data in base.images)},
        "`lookonce detect FOLDER`": by_size(_folder),
    }


def _network_rate(detector: Detector, batch: int, seconds: float) -> float:
    """The inputs a second that the backend runs, with nothing around it."""
    backend, inputs = detector.backend, [probes(detector.card)[0]] * batch
    run_all = partial(in_order, backend.run, threads=backend.concurrency)
    return batch * common.rate_of(run_all, seconds, [inputs])


def _folder(photos: Sequence[bytes]) -> float:
    """Lines a second, from the first one on, which leaves out starting up."""
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(islice(cycle(photos), FILES)):
            Path(folder, f"{number}.jpg").write_bytes(data)
        command = [sys.executable, "-m", "lookonce", "detect", folder, "--json"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            times = [perf_counter() for _ in process.stdout or ()]
    return (len(times) - 1) / (times[-1] - times[0])
