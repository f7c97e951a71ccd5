"""lookonce with its default settings, beside each peer at its best."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from lookonce_loadtest import servers
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.free_network import write_free_network
from lookonce_loadtest.plan import Body, Plan
from lookonce_models import embedded
from lookonce_models.detector import Detector
from lookonce_models.devices import usable_cores

# The module, the path that answers once it is ready, and the body that it takes fastest.
PEERS: dict[str, tuple[str, str, Body]] = {
    "FastAPI": ("with_fastapi", "/openapi.json", "raw"),
    "LitServe": ("with_litserve", "/health", "multipart"),
    "mosec": ("with_mosec", "/", "raw"),
}
BATCH = 4

Start = AbstractContextManager[servers.Server]


def compare(images: Path, seconds: float) -> None:
    bench = _Bench(common.photos_by_size(images), seconds)
    with tempfile.TemporaryDirectory() as folder:
        fp32, free = Path(folder, "fp32.onnx"), write_free_network(Path(folder, "free.onnx"))
        export = [sys.executable, "-m", "lookonce", "export", embedded.NAME, "--out", str(fp32)]
        subprocess.run(export, check=True, stdout=subprocess.DEVNULL)

        common.print_heading(["Model", "Server", *bench.photos, "Lone client, ms"])
        ours = bench.row("int8", "lookonce", servers.lookonce())
        ceiling = common.network_rate(Detector(), seconds)
        ratios = {"int8": _ratios(ours, bench.peers("int8", embedded.INT8))}
        ratios["fp32"] = _ratios(ours, bench.peers("fp32", fp32))
        ours_free = bench.row("free", "lookonce", servers.lookonce("--model", free))
        ratios["free"] = _ratios(ours_free, bench.peers("free", free))

    common.print_heading(["The peers serve", *bench.photos, "Lone client's latency"])
    for model, row in ratios.items():
        common.print_row(model, *(f"{ratio:.2f}×" for ratio in row))
    print(f"\nThe network alone runs {ceiling:.1f} a second; HTTP gets {ours[0] / ceiling:.0%}.")


class _Bench:
    def __init__(self, photos: Mapping[str, tuple[bytes, ...]], seconds: float) -> None:
        self.photos, self._seconds = photos, seconds

    def peers(self, model: str, path: Path) -> list[list[float]]:
        """A worker a core gives a peer's throughput, and one worker on all cores its latency."""
        cores, rows = usable_cores(), []
        for name, (module, ready, body) in PEERS.items():
            start = partial(
                servers.running, f"lookonce_loadtest.peers.{module}", "--model", path, ready=ready
            )
            many = start("--workers", cores, "--threads", 1, "--batch", BATCH)
            one = start("--workers", 1, "--threads", cores, "--batch", 1)
            rows.append(self.row(model, name, many, one, body))
        return rows

    def row(
        self,
        model: str,
        name: str,
        start: Start,
        start_lone: Start | None = None,
        body: Body = "raw",
    ) -> list[float]:
        with start as server:
            plan = self._warmed(server, body)
            plans = (replace(plan, images=images) for images in self.photos.values())
            figures = [common.measure(each).throughput for each in plans]
            latency = 0.0 if start_lone else common.lone_latency(plan)
        if start_lone:
            with start_lone as server:
                latency = common.lone_latency(self._warmed(server, body))
        common.print_row(model, name, *figures, latency)
        return [*figures, latency]

    def _warmed(self, server: servers.Server, body: Body) -> Plan:
        small = self.photos[common.SMALL]
        plan = Plan(server.url, small, common.CLIENTS, body=body, seconds=self._seconds, timeout=60)
        # Some are "ready" before their workers are.
        common.measure(replace(plan, clients=4, seconds=0.3))
        return plan


def _ratios(ours: list[float], peers: list[list[float]]) -> list[float]:
    *throughputs, latencies = zip(*peers, strict=True)
    best = [*map(max, throughputs), min(latencies)]
    return [mine / theirs for mine, theirs in zip(ours, best, strict=True)]
