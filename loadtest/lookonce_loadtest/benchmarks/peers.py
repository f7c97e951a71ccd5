"""lookonce with its default settings, beside each peer at its best."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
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


def compare(images: Path, seconds: float) -> None:
    bench = _Bench(common.photos_by_size(images), seconds)
    with tempfile.TemporaryDirectory() as folder:
        fp32, free = Path(folder, "fp32.onnx"), write_free_network(Path(folder, "free.onnx"))
        export = [sys.executable, "-m", "lookonce", "export", embedded.NAME, "--out", str(fp32)]
        subprocess.run(export, check=True, stdout=subprocess.DEVNULL)

        common.print_heading(["Model", "Server", *bench.photos, "Lone client, ms"])
        ours = bench.row("int8", "lookonce", servers.lookonce())
        ratios = {"int8": _ratios(ours, list(bench.peers("int8", embedded.INT8)))}
        ratios["fp32"] = _ratios(ours, list(bench.peers("fp32", fp32)))
        ours_free = bench.row("free", "lookonce", servers.lookonce("--model", free))
        ratios["free"] = _ratios(ours_free, list(bench.peers("free", free)))

    common.print_heading(["The peers serve", *bench.photos, "Lone client's latency"])
    for model, row in ratios.items():
        common.print_row(model, *(f"{ratio:.2f}×" for ratio in row))
    ceiling = common.network_rate(Detector(), 2 * seconds)
    print(f"\nThe network alone runs {ceiling:.1f} a second; HTTP gets {ours[0] / ceiling:.0%}.")


class _Bench:
    def __init__(self, photos: Mapping[str, tuple[bytes, ...]], seconds: float) -> None:
        self.photos, self._seconds = photos, seconds

    def peers(self, model: str, path: Path) -> Iterator[list[float]]:
        """One worker on every core has the least latency; a worker a core, the most throughput."""
        cores = usable_cores()
        for name, (module, ready, body) in PEERS.items():
            for workers, threads, batch in ((cores, 1, BATCH), (1, cores, 1)):
                flags = [
                    "--model",
                    path,
                    "--workers",
                    workers,
                    "--threads",
                    threads,
                    "--batch",
                    batch,
                ]
                server = servers.running(f"lookonce_loadtest.peers.{module}", *flags, ready=ready)
                yield self.row(model, f"{name}, {workers} × {threads}", server, body)

    def row(
        self,
        model: str,
        name: str,
        start: AbstractContextManager[servers.Server],
        body: Body = "raw",
    ) -> list[float]:
        with start as server:
            plan = Plan(server.url, self.photos[common.SMALL], common.CLIENTS, body=body)
            plan = replace(plan, seconds=self._seconds, timeout=60)
            common.measure(replace(plan, seconds=0.5))  # Some are "ready" before their workers.
            latency = common.lone_latency(plan)
            plans = (replace(plan, images=images) for images in self.photos.values())
            figures = [*(common.measure(each).throughput for each in plans), latency]
        common.print_row(model, name, *figures)
        return figures


def _ratios(ours: list[float], peers: list[list[float]]) -> list[float]:
    *throughputs, latencies = zip(*peers, strict=True)
    best = [*map(max, throughputs), min(latencies)]
    return [mine / theirs for mine, theirs in zip(ours, best, strict=True)]
