"""Collect the outcomes of a load test, sum them up, and show them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
from pydantic import BaseModel
from rich.console import Console
from rich.table import Column, Table

from lookonce_loadtest.plan import Plan


class Summary(BaseModel):
    clients: int | None
    rate: float | None
    seconds: float
    answered: int
    throughput: float
    latency_ms: dict[str, float]
    # The mean of each stage, as the server reports it.
    stages_ms: dict[str, float]
    batch_sizes: dict[int, int]
    refused: int
    dropped: int
    errors: dict[str, int]


class Recorder:
    """Counts what happens to each request after the warm-up.

    Answers that come after the end count for latency, but not for throughput.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.began = perf_counter()
        self.opens = self.began + plan.warm_up
        self.closes = self.opens + plan.seconds
        self.in_time = self._refused = self._dropped = 0
        self._latencies: list[float] = []
        self._stages: dict[str, list[float]] = defaultdict(list)
        self._batch_sizes: Counter[int] = Counter()
        self._errors: Counter[str] = Counter()

    def answered(self, due: float, reply: Mapping[str, Any]) -> None:
        now = perf_counter()
        if now < self.opens:
            return
        self.in_time += now <= self.closes
        self._latencies.append(1000 * (now - due))
        for stage, milliseconds in reply.get("timing_ms", {}).items():
            self._stages[stage].append(milliseconds)
        if "batch_size" in reply:
            self._batch_sizes[reply["batch_size"]] += 1

    def refused(self, *, always: bool = False) -> None:
        self._refused += always or perf_counter() >= self.opens

    def dropped(self) -> None:
        self._dropped += perf_counter() >= self.opens

    def failed(self, cause: str) -> None:
        self._errors[cause[:200]] += 1

    def summary(self) -> Summary:
        plan = self._plan
        percentiles = {"p50": 50, "p95": 95, "p99": 99, "max": 100} if self._latencies else {}
        return Summary(
            clients=plan.clients if plan.stream or plan.rate is None else None,
            rate=plan.rate,
            seconds=plan.seconds,
            answered=len(self._latencies),
            throughput=round(self.in_time / plan.seconds, 1),
            latency_ms={
                name: round(float(np.percentile(self._latencies, share)), 2)
                for name, share in percentiles.items()
            },
            stages_ms={stage: round(fmean(times), 2) for stage, times in self._stages.items()},
            batch_sizes=dict(sorted(self._batch_sizes.items())),
            refused=self._refused,
            dropped=self._dropped,
            errors=self._errors,
        )


def print_table(summaries: Sequence[Summary]) -> None:
    """Print a table with one column for each level of load."""
    columns = [_figures(summary) for summary in summaries]
    table = Table("", *(Column(_title(summary), justify="right") for summary in summaries))
    for name in dict.fromkeys(name for column in columns for name in column):
        table.add_row(name, *(column.get(name, "") for column in columns))
    Console(markup=False, emoji=False).print(table)


def plot_sweep(summaries: Sequence[Summary], path: Path) -> None:
    """Plot latency against throughput."""
    from matplotlib.figure import Figure

    answered = [summary for summary in summaries if summary.answered]
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(xlabel="images a second", ylabel="latency, ms", yscale="log")
    throughputs = [summary.throughput for summary in answered]
    for name in ("p50", "p95", "p99"):
        axes.plot(throughputs, [each.latency_ms[name] for each in answered], marker=".", label=name)
    for summary in answered:
        axes.annotate(_title(summary), (summary.throughput, summary.latency_ms["p50"]), fontsize=8)
    axes.set_xlim(left=0)
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _title(summary: Summary) -> str:
    if summary.rate:
        return f"{summary.rate:g} a second"
    return f"{summary.clients} client" + "s" * (summary.clients != 1)


def _figures(summary: Summary) -> Mapping[str, str]:
    sizes = summary.batch_sizes
    # Each image reports its batch's size, so a batch of four is reported four times.
    mean_batch = summary.answered / (sum(count / size for size, count in sizes.items()) or 1)
    return {
        "images a second": f"{summary.throughput:.1f}",
        **{f"latency {name}, ms": f"{ms:.1f}" for name, ms in summary.latency_ms.items()},
        **{f"server {stage}, ms": f"{ms:.1f}" for stage, ms in summary.stages_ms.items()},
        **({"batch size, mean / most": f"{mean_batch:.1f} / {max(sizes)}"} if sizes else {}),
        "answered": str(summary.answered),
        "refused": str(summary.refused),
        "dropped frames": str(summary.dropped),
        **{f"failed: {cause}": str(count) for cause, count in summary.errors.items()},
    }
