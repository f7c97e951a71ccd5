"""lookonce with its default settings, beside each peer at its best."""

import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lookonce_loadtest import servers
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.free_network import write_free_network
from lookonce_loadtest.plan import Body, Plan
from lookonce_models import embedded
from lookonce_models.backends.backend import usable_cores
from lookonce_models.datasets import FOR_TESTING, read_dataset
from lookonce_models.detector import Detector
from lookonce_models.evaluation.runner import evaluate

OURS, BATCH = "lookonce", 4

# One figure for each server, by name.
Column = dict[str, common.Figure]
Best = Callable[[list[common.Figure]], common.Figure]


def compare(
    images: Path, seconds: float, rounds: int, peer_models: Sequence[str], yolox: Path | None
) -> None:
    """Print each server's throughput and latency, and lookonce's ratio to the best peer.

    `peer_models` name what the peers serve. `yolox` is the file that the name yolox means.
    """
    comparison, ratios = Comparison(common.photos_by_size(images), seconds, rounds), {}
    common.print_heading(["The peers serve", "Server", *comparison.photos, "Lone client, ms"])
    with tempfile.TemporaryDirectory() as folder:
        for title in peer_models:
            theirs = _peers_model(title, Path(folder), yolox)
            *rates, latency = comparison.run(theirs if title == "free" else embedded.NAME, theirs)
            for name in latency:
                common.print_row(title, name, *(each[name] for each in rates), latency[name])
            ratios[title] = [*(_ratio(each, max) for each in rates), _ratio(latency, min)]

    common.print_heading(["The peers serve", *comparison.photos, "Lone client's latency"])
    for title, row in ratios.items():
        common.print_row(title, *(f"{ratio:.2f}×" for ratio in row))


def compare_accuracy(data: Path, yolox: Path) -> None:
    dataset = read_dataset(data, FOR_TESTING)
    common.print_heading(["Model", f"mAP on {len(dataset.samples)} images"])
    for detector in (Detector(), Detector(yolox, labels="coco")):
        common.print_row(detector.card.name, evaluate(detector, dataset).map)


def _peers_model(name: str, folder: Path, yolox: Path | None) -> Path:
    path = folder / f"{name}.onnx"
    if name == "yolox" and yolox:
        return yolox
    if name == "int8":
        return embedded.INT8
    if name == "free":
        return write_free_network(path)
    export = [sys.executable, "-m", "lookonce", "export", embedded.NAME, "--out", str(path)]
    subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
    return path


def _ratio(column: Column, best: Best) -> float:
    return column[OURS].mean / best([each for name, each in column.items() if name != OURS]).mean


@dataclass(frozen=True, eq=False)
class SuspendedServer:
    """A server that is suspended between its turns, since some poll while idle."""

    name: str
    server: servers.Server
    plan: Plan

    def take_turn(self, measure: Callable[[Plan], float]) -> float:
        self.server.signal_all(signal.SIGCONT)
        figure = measure(self.plan)
        self.server.signal_all(signal.SIGSTOP)
        return figure


@dataclass(frozen=True)
class Comparison:
    photos: Mapping[str, tuple[bytes, ...]]
    seconds: float
    rounds: int

    def run(self, our_model: str | Path, their_model: Path) -> list[Column]:
        """Throughput for each size of photo, and then a lone client's latency."""
        with ExitStack() as stack:
            ours = self.enter(stack, OURS, servers.lookonce("--model", our_model), "raw")
            many, lone = [ours], [ours]
            for peer in peers_for(usable_cores()):
                *loaded, wide = (
                    self.enter(stack, peer.name, peer.start(their_model, setup), peer.body)
                    for setup in (*peer.for_throughput, peer.for_latency)
                )
                many += loaded
                lone += [*loaded, wide]
            return [*self.throughputs(many), self._column(lone, common.lone_latency, min)]

    def throughputs(self, suspended: Sequence[SuspendedServer]) -> list[Column]:
        """For each size of photo."""
        return [
            self._column(suspended, partial(common.throughput, images=images), max)
            for images in self.photos.values()
        ]

    def enter(
        self, stack: ExitStack, name: str, start: AbstractContextManager[servers.Server], body: Body
    ) -> SuspendedServer:
        server, small = stack.enter_context(start), self.photos[common.SMALL]
        plan = Plan(server.url, small, common.CLIENTS, body=body, seconds=self.seconds, timeout=60)
        common.measure(replace(plan, seconds=1))  # Some are "ready" before their workers are.
        server.signal_all(signal.SIGSTOP)
        return SuspendedServer(name, server, plan)

    def _column(
        self, suspended: Sequence[SuspendedServer], measure: Callable[[Plan], float], best: Best
    ) -> Column:
        """Each server's figure in its best setup."""
        turns = {each: partial(each.take_turn, measure) for each in suspended}
        figures = common.take_turns(turns, self.rounds)
        return {
            name: best([figure for each, figure in figures.items() if each.name == name])
            for name in dict.fromkeys(each.name for each in suspended)
        }


@dataclass(frozen=True)
class Peer:
    name: str
    # The path that answers once it is ready, and the body that it takes fastest.
    ready: str
    body: Body
    for_throughput: list[dict[str, int]]
    for_latency: dict[str, int]

    def start(self, model: Path, setup: dict[str, int]) -> AbstractContextManager[servers.Server]:
        flags = [f"--{name}={value}" for name, value in setup.items()]
        module = f"lookonce_loadtest.peers.with_{self.name.lower()}"
        return servers.running(module, "--model", model, *flags, ready=self.ready)


def peers_for(cores: int) -> list[Peer]:
    """Each peer's setups: a worker a core for throughput, and one on all cores for latency."""
    plain, wide = {"workers": cores}, {"threads": cores}
    batching, forked = plain | {"batch": BATCH}, {"processes": cores, "workers": 2}
    return [
        Peer("FastAPI", "/openapi.json", "raw", [plain, forked], wide),
        Peer("LitServe", "/health", "multipart", [plain, batching], wide),
        Peer("mosec", "/", "raw", [plain, batching], wide),
    ]
