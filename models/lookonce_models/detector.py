"""Detect objects in this process."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event

from lookonce_models import embedded
from lookonce_models.api.images import ImageLike
from lookonce_models.api.queries import StreamQuery
from lookonce_models.api.results import Result, StreamResult
from lookonce_models.backends.devices import Device, Placement
from lookonce_models.imaging.formats import MAX_PIXELS
from lookonce_models.labels import read_labels
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import load
from lookonce_models.options import Options


class Detector:
    """One model, loaded and warm. Any number of threads may share it."""

    def __init__(
        self,
        model: str | Path = embedded.NAME,
        *,
        device: Device = "auto",
        size: int | None = None,
        family: str | None = None,
        labels: str | Path | Sequence[str] | None = None,
        gpu: int = 0,
        cores: int | None = None,
        max_batch: int | None = None,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        """`family` and `labels` are for ONNX files from other tools that do not say."""
        hints = Hints(size, family, read_labels(labels))
        loaded = load(model, Placement(device, gpu, cores, max_batch), hints)
        self.card, self.backend, self.choice = loaded.card, loaded.backend, loaded.choice
        self.pipeline = replace(loaded, max_pixels=max_pixels)
        self._callers: list[None] = []

    def detect(self, image: ImageLike, **options: object) -> Result:
        """Find the objects in one image, with the options of `POST /detect`."""
        return self.run(image, Options.parse(options))

    def stream(self, source: str | int | Path, **options: object) -> Iterator[StreamResult]:
        """Yield a result for each frame of a video, or for a camera's newest each time.

        The options are those of `WS /stream`.
        """
        # Only video needs FFmpeg's libraries.
        from lookonce_models.video import following, locations, reading

        query, location = StreamQuery.parse(options), locations.locate(source)
        video = reading.Video(location)
        if video.is_live:
            answers = following.follow_camera(location, video, self.run, query, Event())
        else:
            answers = following.follow_file(video, self.run, query, self.backend.concurrency)
        with closing(answers):
            yield from (result for *_, result in answers)

    def run(self, image: ImageLike, options: Options) -> Result:
        """As `detect`, with options that have been checked."""
        self._callers.append(None)
        try:
            task = self.pipeline.run(image, options, alone=len(self._callers) == 1)
        finally:
            self._callers.pop()
        return self.pipeline.result(task)
