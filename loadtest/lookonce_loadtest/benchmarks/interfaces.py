"""The same photos through every way in."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice, takewhile
from pathlib import Path
from statistics import median
from time import perf_counter

from lookonce_loadtest import pictures, servers
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.plan import Plan
from lookonce_models.detector import Detector
from lookonce_models.parallel import in_order

CAMERAS = 32


def compare(images: Path, seconds: float) -> None:
    photos = common.photos_by_size(images)
    small = photos[common.SMALL]
    photos["500 px PNG"] = tuple(pictures.at_size(data, (500, 375), "PNG") for data in small[:8])
    common.print_heading(["Interface", *photos, "Lone client, ms"])

    detector = Detector()
    with servers.lookonce() as server:
        base = Plan(server.url, small, common.CLIENTS, seconds=seconds)
        ceiling = common.network_rate(detector, seconds)
        common.print_row("the network alone", *[ceiling] * len(photos), "")
        for name, plan in {
            "`/detect`, raw": base,
            "`/detect`, multipart": replace(base, body="multipart"),
            "`/detect`, base64": replace(base, body="base64"),
            "DeepStack": replace(base, url=f"{server.url}/v1/vision/detection", body="multipart"),
            "Open Inference": replace(base, body="v2"),
            "`/stream`, 1 camera": replace(base, stream=True, clients=1),
            f"`/stream`, {CAMERAS} cameras": replace(base, stream=True, clients=CAMERAS),
        }.items():
            rates = [
                common.measure(replace(plan, images=each)).throughput for each in photos.values()
            ]
            common.print_row(
                name, *rates, "" if plan.clients == CAMERAS else common.lone_latency(plan)
            )

    rates = [_in_process(detector, each, seconds) for each in photos.values()]
    latency = median(detector.detect(data).timing_ms.total for data in small)
    common.print_row("`Detector`, a thread a core", *rates, latency)
    counts = (round(rate * seconds) + 8 for rate in rates)
    common.print_row("`lookonce detect FOLDER`", *map(_folder, photos.values(), counts), "")


def _in_process(detector: Detector, photos: Sequence[bytes], seconds: float) -> float:
    began = perf_counter()
    due = takewhile(lambda _: perf_counter() < began + seconds, cycle(photos))
    results = in_order(detector.detect, due, detector.engine.concurrency)
    return sum(1 for _ in results) / (perf_counter() - began)


def _folder(photos: Sequence[bytes], count: int) -> float:
    """Lines a second, from the first one on, which leaves out starting up."""
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(islice(cycle(photos), count)):
            Path(folder, f"{number}.jpg").write_bytes(data)
        command = [sys.executable, "-m", "lookonce", "detect", folder, "--json"]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            times = [perf_counter() for _ in process.stdout or ()]
    return (len(times) - 1) / (times[-1] - times[0])
