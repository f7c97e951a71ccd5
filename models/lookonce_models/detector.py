"""Detect objects in this process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lookonce_models import embedded
from lookonce_models.api.images import ImageLike
from lookonce_models.api.results import Result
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
        self._callers.append(None)
        try:
            task = self.pipeline.run(image, Options.parse(options), alone=len(self._callers) == 1)
        finally:
            self._callers.pop()
        return self.pipeline.result(task)
