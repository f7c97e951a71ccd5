"""Detect objects in this process."""

import time
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal, overload

import numpy as np
from PIL import Image

from lookonce_client.attempts import Attempt, begin, begin_each, outcomes, results
from lookonce_client.images import ImageLike, array_size, detached, read_if_open
from lookonce_client.options import Options, StreamQuery, check_fps
from lookonce_client.parallel import in_order
from lookonce_client.results import Result, StreamResult
from lookonce_models import embedded
from lookonce_models.backends.backend import Device, Placement, usable_cores
from lookonce_models.errors import LookonceError, OptionError
from lookonce_models.findings import Findings
from lookonce_models.imaging.formats import MAX_PIXELS, check_size
from lookonce_models.labels import check_classes, read_labels
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import load
from lookonce_models.pipeline import Task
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
        run = partial(self.run, options=Options.parse(options))
        return begin(image, read_if_open).then(run).result()

    @overload
    def detect_many(
        self,
        images: Iterable[ImageLike],
        *,
        return_exceptions: Literal[False] = False,
        **options: object,
    ) -> Iterator[Result]: ...

    @overload
    def detect_many(
        self, images: Iterable[ImageLike], *, return_exceptions: bool, **options: object
    ) -> Iterator[Result | LookonceError]: ...

    def detect_many(
        self, images: Iterable[ImageLike], *, return_exceptions: bool = False, **options: object
    ) -> Iterator[Result | LookonceError]:
        """Yield each image's result in order, on all the cores. It reads only a little ahead.

        With `return_exceptions`, an image's error is yielded in its result's place.
        """
        checked, attempts = Options.parse(options), begin_each(images, self._detached)
        check_classes(checked, self.card.labels)
        if not self.backend.shares_cores:  # Only a GPU gains from batches.
            return outcomes(self._in_batches(attempts, checked), return_exceptions)
        run = partial(self.run, options=checked)
        answers = in_order(lambda each: each.then(run), attempts, self.backend.concurrency)
        return outcomes(answers, return_exceptions)

    def _in_batches(
        self, attempts: Iterable[Attempt[ImageLike]], options: Options
    ) -> Iterator[Attempt[Result]]:
        """While one batch runs, the cores decode the next."""
        prepare = partial(self.pipeline.prepare, options=options)
        tasks = in_order(lambda each: each.then(prepare), attempts, usable_cores())
        batches = in_groups(tasks, self.backend.max_batch)
        for batch in in_order(self._infer, batches, self.backend.concurrency):
            yield from (each.then(self.pipeline.findings).then(Findings.result) for each in batch)

    def _infer(self, batch: list[Attempt[Task]]) -> list[Attempt[Task]]:
        try:
            self.pipeline.infer([each.value for each in batch if isinstance(each.value, Task)])
        except LookonceError as error:  # Each copy will name its own image.
            return [
                each.at(copy(error)) if isinstance(each.value, Task) else each for each in batch
            ]
        return batch

    def stream(
        self,
        source: str | int | Path | Iterable[ImageLike],
        *,
        fps: float | None = None,
        **options: object,
    ) -> Iterator[StreamResult]:
        """Yield a result for each frame of a video or an iterable, or for a camera's newest.

        `fps` is the most frames to look at in a second. The options are those of `WS /stream`.
        """
        query = with_labels(StreamQuery.parse(options), self.card.labels)
        check_fps(fps, source)
        if query.model:
            raise OptionError("a Detector has one model, which is chosen when it is made")
        if isinstance(source, str | int | Path):
            from lookonce_models.video.following import follow  # Only video needs FFmpeg.

            return follow(source, self.find, query, self.backend.concurrency, fps=fps)
        scene, numbers = Scene(query), count()

        def answer(frame: ImageLike) -> StreamResult:
            arrival = time.time()
            return scene.answer(self.find(frame, scene.options), arrival, next(numbers))

        return results(each.then(answer) for each in begin_each(source, self._detached))

    def _detached(self, image: ImageLike) -> ImageLike:
        """Pixels that are too many are refused before they are loaded or copied."""
        if isinstance(image, Image.Image):
            check_size(image.size, image.format or "a Pillow image", self.pipeline.max_pixels)
        elif isinstance(image, np.ndarray):
            check_size(array_size(image), "an array", self.pipeline.max_pixels)
        return detached(image)

    def run(self, image: ImageLike, options: Options) -> Result:
        """As `detect`, with options that have been checked. The result keeps no image."""
        return self.find(image, options).result()

    def find(self, image: ImageLike, options: Options) -> Findings:
        """As `run`, but before the reply is made."""
        self._callers.append(None)
        try:
            task = self.pipeline.run(image, options, alone=len(self._callers) == 1)
        finally:
            self._callers.pop()
        return self.pipeline.findings(task)
