"""Detect objects in this process."""

from pathlib import Path

from lookonce_models import embedded
from lookonce_models.devices import Device
from lookonce_models.formats import MAX_PIXELS
from lookonce_models.frames import Frame, fit
from lookonce_models.loading import load
from lookonce_models.options import Options
from lookonce_models.postprocess import describe, postprocess
from lookonce_models.results import Result
from lookonce_models.sources import ImageLike, to_picture
from lookonce_models.stopwatch import Stopwatch


class Detector:
    """One model, loaded and warm. Any number of threads may share it."""

    def __init__(
        self,
        model: str | Path = embedded.NAME,
        *,
        device: Device = "auto",
        size: int | None = None,
        max_batch: int | None = None,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        loaded = load(model, device, size, max_batch)
        self.card, self.engine, self.choice = loaded.card, loaded.engine, loaded.choice
        self._max_pixels = max_pixels

    def detect(self, image: ImageLike, **options: object) -> Result:
        """`options` are `confidence`, `iou`, `classes` and `max_detections`."""
        return self.detect_with(image, Options.parse(options), alone=True)

    def detect_with(self, image: ImageLike, options: Options, *, alone: bool = False) -> Result:
        stopwatch = Stopwatch()
        frame = self.prepare(image)
        stopwatch.lap("decode")
        output = self.engine.run([frame.tensor], alone=alone)[0]
        stopwatch.lap("inference")
        found = postprocess(output, frame, self.card, options)
        return describe(found, frame, self.card, 1, stopwatch)

    def prepare(self, image: ImageLike) -> Frame:
        return fit(to_picture(image, self.card.longest_side, self._max_pixels), self.card)
