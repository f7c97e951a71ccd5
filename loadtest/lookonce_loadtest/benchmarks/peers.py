"""lookonce with its default settings, beside each peer at its best."""

import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from lookonce_loadtest import servers
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.free_network import write_free_network
from lookonce_loadtest.peers.setups import peers_for
from lookonce_loadtest.plan import Body, Plan
from lookonce_models import embedded
from lookonce_models.devices import usable_cores

OURS = "lookonce"

# One figure for each server, by name.
Column = dict[str, float]


def compare(images: Path, seconds: float, rounds: int) -> None:
    race, ratios = Race(common.photos_by_size(images), seconds, rounds), {}
    with tempfile.TemporaryDirectory() as folder:
        fp32, free = Path(folder, "fp32.onnx"), write_free_network(Path(folder, "free.onnx"))
        export = [sys.executable, "-m", "lookonce", "export", embedded.NAME, "--out", str(fp32)]
        subprocess.run(export, check=True, stdout=subprocess.DEVNULL)

        common.print_heading(["The peers serve", "Server", *race.photos, "Lone client, ms"])
        for title, theirs, ours in (
            ("fp32", fp32, embedded.NAME),
            ("int8", embedded.INT8, embedded.NAME),
            ("free", free, free),
        ):
            *rates, latency = race.run(ours, theirs)
            for name in latency:
                common.print_row(
                    title, name, *(each[name] for each in rates), f"{latency[name]:.2f}"
                )
            ratios[title] = [*(_ratio(each, max) for each in rates), _ratio(latency, min)]

    common.print_heading(["The peers serve", *race.photos, "Lone client's latency"])
    for title, row in ratios.items():
        common.print_row(title, *(f"{ratio:.2f}×" for ratio in row))


def _ratio(column: Column, best: Callable[[list[float]], float]) -> float:
    return column[OURS] / best([figure for name, figure in column.items() if name != OURS])


@dataclass(frozen=True)
class Entrant:
    name: str
    server: servers.Server
    plan: Plan


@dataclass(frozen=True)
class Race:
    """The servers take short turns, so that a host whose speed drifts favours none."""

    photos: Mapping[str, tuple[bytes, ...]]
    seconds: float
    rounds: int

    def run(self, our_model: str | Path, their_model: Path) -> list[Column]:
        """Throughput for each size of photo, and then a lone client's latency."""
        with ExitStack() as stack:
            ours = self._enter(stack, OURS, servers.lookonce("--model", our_model), "raw")
            many, lone = [ours], [ours]
            for peer in peers_for(usable_cores()):
                *loaded, wide = (
                    self._enter(stack, peer.name, peer.start(their_model, setup), peer.body)
                    for setup in (*peer.for_throughput, peer.for_latency)
                )
                many += loaded
                lone.append(wide)
            rates = [self._rates(many, images) for images in self.photos.values()]
            return [*rates, dict(self._take_turns(lone, common.lone_latency))]

    def _enter(
        self, stack: ExitStack, name: str, start: AbstractContextManager[servers.Server], body: Body
    ) -> Entrant:
        server, small = stack.enter_context(start), self.photos[common.SMALL]
        plan = Plan(server.url, small, common.CLIENTS, body=body, seconds=self.seconds, timeout=60)
        common.measure(replace(plan, seconds=1))  # Some are "ready" before their workers are.
        server.signal_all(signal.SIGSTOP)  # Some poll while idle.
        return Entrant(name, server, plan)

    def _rates(self, entrants: Sequence[Entrant], images: tuple[bytes, ...]) -> Column:
        def rate(plan: Plan) -> float:
            return common.measure(replace(plan, images=images)).throughput

        # Of a peer's setups, the fastest comes last, and stays.
        return dict(sorted(self._take_turns(entrants, rate), key=lambda pair: pair[1]))

    def _take_turns(
        self, entrants: Sequence[Entrant], measure: Callable[[Plan], float]
    ) -> list[tuple[str, float]]:
        figures: list[list[float]] = [[] for _ in entrants]
        for _ in range(self.rounds):
            for entrant, own in zip(entrants, figures, strict=True):
                entrant.server.signal_all(signal.SIGCONT)
                own.append(measure(entrant.plan))
                entrant.server.signal_all(signal.SIGSTOP)
        return [(each.name, fmean(own)) for each, own in zip(entrants, figures, strict=True)]
