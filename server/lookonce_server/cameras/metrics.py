"""The cameras' Prometheus metrics, read from their state at each scrape."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lookonce_server.cameras.cameras import Cameras


class CameraCollector(Collector):
    def __init__(self, cameras: Cameras) -> None:
        self._cameras = cameras

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"lookonce_camera_{name}", meaning, labels=["camera", *labels])

        def counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(
                f"lookonce_camera_{name}", meaning, labels=["camera", *labels]
            )

        up = gauge("up", "1 while frames arrive and are answered.")
        slow = gauge("slow", "1 while it gets too few of its looks.")
        rate = gauge("frames_per_second", "Frames looked at in a second.")
        lag = gauge("lag_seconds", "The last frame's time from arrival to counts.")
        received = counter("received_frames", "Frames that arrived.")
        frames = counter("frames", "Frames looked at.")
        skipped = counter("skipped_frames", "Frames looked at without the network.")
        occupancy = gauge("occupancy", "Objects in a zone.", "zone")
        crossings = counter("crossings", "Crossings of a line.", "line", "direction")
        for each in self._cameras.watchers:
            name = [each.name]
            up.add_metric(name, each.is_up)
            slow.add_metric(name, each.scene.pace.is_slow)
            rate.add_metric(name, each.scene.pace.fps)
            received.add_metric(name, each.camera.received)
            frames.add_metric(name, each.frames)
            skipped.add_metric(name, each.frames - each.inferences)
            if each.is_up:  # Otherwise these are unknown, which is not 0.
                lag.add_metric(name, each.lag)
                for zone, counts in each.zones.items():
                    occupancy.add_metric([*name, zone], sum(counts.values()))
            for line, ways in each.lines.items():
                for direction, count in ways.items():
                    crossings.add_metric([*name, line, direction], count)
        yield from (up, slow, rate, lag, received, frames, skipped, occupancy, crossings)
        yield from self._of_receivers()
        if (events := self._cameras.events).is_open:
            meaning = "1 while events cannot be saved, or their file is damaged."
            yield GaugeMetricFamily("lookonce_store_failing", meaning, bool(events.fault))

    def _of_receivers(self) -> Iterator[Metric]:
        lag = GaugeMetricFamily(
            "lookonce_receiver_lag_seconds",
            "The age of the oldest event that waits for a receiver.",
            labels=["receiver"],
        )
        undelivered = CounterMetricFamily(
            "lookonce_camera_undelivered_events",
            "Events that a receiver refused for good.",
            labels=["camera", "receiver"],
        )
        # Prometheus sees no increase in a series that begins at 1.
        cameras = {each.name for each in self._cameras.watchers}
        for each in self._cameras.receivers:
            lag.add_metric([each.name], each.lag)
            for camera in sorted(cameras | each.passed_over.keys()):
                undelivered.add_metric([camera, each.name], each.passed_over[camera])
        yield from (lag, undelivered)
