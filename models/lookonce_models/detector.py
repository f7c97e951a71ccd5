"""Detect objects in this process."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from lookonce_client import notebook
from lookonce_client.images import ImageLike, each_image, read_if_open
from lookonce_client.options import Options, StreamQuery
from lookonce_client.parallel import in_order
from lookonce_client.results import Result, StreamResult
from lookonce_models import embedded
from lookonce_models.backends.backend import Device, Placement, usable_cores
from lookonce_models.errors import OptionError
from lookonce_models.findings import Findings
from lookonce_models.imaging.formats import MAX_PIXELS
from lookonce_models.labels import read_labels
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import load
from lookonce_models.utils.parallel import in_groups
from lookonce_models.watching.classes import with_labels
from lookonce_models.watching.scene import Scene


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

    def detect_many(self, images: Iterable[ImageLike], **options: object) -> Iterator[Result]:
        """Yield each image's result in order, on all the cores. It reads only a little ahead."""
        checked, backend = Options.parse(options), self.backend
        if backend.shares_cores:  # It gains nothing from batches.
            return in_order(
                partial(self.run, options=checked), each_image(images), backend.concurrency
            )
        return self._in_batches(each_image(images), checked)

    def _in_batches(self, images: Iterable[ImageLike], options: Options) -> Iterator[Result]:
        """While one batch runs, the cores decode the next."""
        pipeline = self.pipeline
        tasks = in_order(partial(pipeline.prepare, options=options), images, usable_cores())
        for batch in in_order(pipeline.infer, in_groups(tasks, self.backend.max_batch), 1):
            yield from (pipeline.findings(task).result() for task in batch)

    def stream(
        self, source: str | int | Path | Iterable[ImageLike], **options: object
    ) -> Iterator[StreamResult]:
        """Yield a result for each frame of a video or an iterable, or for a camera's newest.

        The options are those of `WS /stream`.
        """
        query = with_labels(StreamQuery.parse(options), self.card.labels)
        if query.model:
            raise OptionError("a Detector has one model, which is chosen when it is made")
        if isinstance(source, str | int | Path):
            from lookonce_models.video.following import follow  # Only video needs FFmpeg.

            return follow(source, self.find, query, self.backend.concurrency)
        return self._stream(each_image(source), query)

    def _stream(self, frames: Iterable[ImageLike], query: StreamQuery) -> Iterator[StreamResult]:
        scene = Scene(query)
        for number, frame in enumerate(frames):
            arrival = time.time()
            result = scene.answer(self.find(frame, scene.options), arrival, number)
            notebook.remember(result, frame)
            yield result

    def run(self, image: ImageLike, options: Options) -> Result:
        """As `detect`, with options that have been checked."""
        image = read_if_open(image)
        result = self.find(image, options).result()
        notebook.remember(result, image)
        return result

    def find(self, image: ImageLike, options: Options) -> Findings:
        """As `run`, but before the reply is made."""
        self._callers.append(None)
        try:
            task = self.pipeline.run(image, options, alone=len(self._callers) == 1)
        finally:
            self._callers.pop()
        return self.pipeline.findings(task)
