"""Detect objects in this process."""

from collections.abc import Sequence
from pathlib import Path

from lookonce_models import embedded
from lookonce_models.api.results import Result
from lookonce_models.backends.devices import Device, Placement
from lookonce_models.card import Family
from lookonce_models.imaging.fitting import Frame, fit
from lookonce_models.imaging.formats import MAX_PIXELS
from lookonce_models.imaging.sources import ImageLike, to_decoded
from lookonce_models.labels import read_labels
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import load
from lookonce_models.options import Options
from lookonce_models.pipeline import answer
from lookonce_models.utils.stopwatch import Stopwatch


class Detector:
    """One model, loaded and warm. Any number of threads may share it."""

    def __init__(
        self,
        model: str | Path = embedded.NAME,
        *,
        device: Device = "auto",
        size: int | None = None,
        family: Family | None = None,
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
        self._max_pixels = max_pixels
        self._under_way: set[Stopwatch] = set()

    def detect(self, image: ImageLike, **options: object) -> Result:
        """`options` are `confidence`, `iou`, `classes`, `max_detections` and `grid`."""
        parsed, stopwatch = Options.parse(options), Stopwatch()
        self._under_way.add(stopwatch)
        try:
            frame = self.prepare(image)
            stopwatch.lap("decode")
            output = self.backend.run([frame.tensor], alone=len(self._under_way) == 1)[0]
            stopwatch.lap("inference")
        finally:
            self._under_way.remove(stopwatch)
        return answer(output, frame, self.card, parsed, 1, stopwatch)

    def prepare(self, image: ImageLike, *, may_wait: bool = True) -> Frame:
        decoded = to_decoded(image, self.card.detail, self._max_pixels, may_wait=may_wait)
        return fit(decoded, self.card)
