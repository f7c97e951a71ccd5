"""Prometheus metrics. No label takes a value that a client chose."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from time import monotonic
from typing import Any, Literal

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from lookonce_models.backends import gpus
from lookonce_models.findings import Findings
from lookonce_models.pipeline import Pipeline
from lookonce_server.process.logs import dropped_lines

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
BATCH_SIZES = (1, 2, 3, 4, 8, 16, 32, 64)
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

# These say nothing of what a camera sees. Even the count of frames shows when something moves.
PUBLIC = {
    f"lookonce_{name}"
    for name in (
        "requests", "engine_failures", "dropped_log_lines", "model_info", "resident_memory_bytes",
        "gpu_memory_used_bytes", "gpu_memory_total_bytes",
    )
}  # fmt: skip

Merge = Literal["livesum", "livemax"]


@lru_cache(4096)
def _labelled(metric: Any, *labels: object) -> Any:
    """`labels()` checks its arguments and takes a lock each time."""
    return metric.labels(*labels)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        if SHARED_FOLDER in os.environ:  # Workers write to files there, and any one sums them.
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)
        self._registry.register(GpuCollector())
        self._process = ProcessCollector(registry=None)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "lookonce", registry=registry)

        def gauge(name: str, meaning: str, *labels: str, merge: Merge = "livesum") -> Gauge:
            return Gauge(
                name, meaning, labels, "lookonce", registry=registry, multiprocess_mode=merge
            )

        def histogram(name: str, meaning: str, label: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(name, meaning, [label], "lookonce", registry=registry, buckets=buckets)

        self._requests = counter("requests", "HTTP requests.", "route", "status")
        self.dropped = counter("dropped_frames", "Stream frames skipped for a newer one.")
        self.bad_frames = counter("bad_frames", "Stream frames answered with an error.")
        self.backend_failures = counter("engine_failures", "Batches that the backend failed.")
        self._dropped_lines = counter("dropped_log_lines", "Log lines that nothing read in time.")
        self.streams = gauge("open_streams", "Open WebSocket streams.")
        self.queue_depth = gauge("queue_depth", "Images accepted and not yet answered.")
        self._batch_size = histogram("batch_size", "Images in a batch.", "model", BATCH_SIZES)
        self._frames = counter("frames", "Images answered.", "model")
        self._detections = counter("detections", "Objects reported.", "model", "label")
        self._stages = histogram("stage_seconds", "An image's time, by stage.", "stage", SECONDS)
        self._rate = gauge("frames_per_second", "Images answered in the last second.")
        self._models = gauge(
            "model_info", "1 if in use.", "model", "provider", "precision", "size", merge="livemax"
        )
        self._memory = gauge("resident_memory_bytes", "Memory in use.")
        self._recent_frames, self._recent_since = 0, monotonic()
        self._lines_counted = 0

    def include(self, collector: Collector) -> None:
        self._registry.register(collector)

    def count_batch(self, batch: Sequence[Findings]) -> None:
        model = batch[0].model
        self._recent_frames += len(batch)
        _labelled(self._frames, model).inc(len(batch))
        _labelled(self._batch_size, model).observe(batch[0].batch_size)
        for findings in batch:
            for stage, milliseconds in findings.timing_ms.items():
                _labelled(self._stages, stage).observe(milliseconds / 1000)
            for label in findings.detections.data["label"]:
                _labelled(self._detections, model, label).inc()

    def count_request(self, route: str, status: int) -> None:
        _labelled(self._requests, route, status).inc()

    def mark_model(self, pipeline: Pipeline, *, in_use: bool) -> None:
        card = pipeline.card
        size = f"{card.width}x{card.height}"
        self._models.labels(card.name, pipeline.backend.provider, card.precision, size).set(in_use)
        self._frames.labels(card.name)  # A counter that starts at 0 has a rate from the start.

    def tick(self) -> None:
        counted, self._lines_counted = self._lines_counted, dropped_lines()
        self._dropped_lines.inc(self._lines_counted - counted)
        now = monotonic()
        self._rate.set(self._recent_frames / (now - self._recent_since))
        self._recent_frames, self._recent_since = 0, now
        for family in self._process.collect():
            if family.name == "process_resident_memory_bytes":
                self._memory.set(family.samples[0].value)

    def exposition(self, *, only_public: bool = False) -> bytes:
        return generate_latest(PublicCollector(self._registry) if only_public else self._registry)


class PublicCollector(Collector):
    def __init__(self, everything: Collector) -> None:
        self._everything = everything

    def collect(self) -> Iterator[Metric]:
        yield from (each for each in self._everything.collect() if each.name in PUBLIC)
        yield GaugeMetricFamily("lookonce_metrics_withheld", "1 for want of the API key.", 1)


class GpuCollector(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        usages = gpus.usage()
        for name, meaning, values in (
            ("utilisation_ratio", "Share of time busy.", [each.busy_share for each in usages]),
            ("memory_used_bytes", "Memory in use.", [each.used_bytes for each in usages]),
            ("memory_total_bytes", "Memory in all.", [each.total_bytes for each in usages]),
        ):
            family = GaugeMetricFamily(f"lookonce_gpu_{name}", meaning, labels=["gpu"])
            for usage, value in zip(usages, values, strict=True):
                if value is not None:
                    family.add_metric([str(usage.index)], value)
            yield family
