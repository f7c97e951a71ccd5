"""Collect the outcomes of a load test, and sum them up."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
from pydantic import BaseModel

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
