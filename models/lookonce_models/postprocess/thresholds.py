"""The lowest score that is reported, which may differ between classes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from lookonce_models.postprocess.boxes import pairwise_iou
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Flags, Floats


@dataclass(frozen=True, slots=True)
class Thresholds:
    usual: float = 0
    by_label: Mapping[str, float] = field(default_factory=dict)

    @property
    def lowest(self) -> float:
        return min((self.usual, *self.by_label.values()))

    def of(self, labels: Iterable[str]) -> Floats:
        return np.array([self.by_label.get(label, self.usual) for label in labels], np.float32)

    def are_reached(self, found: Detections) -> Flags:
        """Which of the detections score enough. They must have `data["label"]`."""
        return found.confidence >= (self.of(found.data["label"]) if self.by_label else self.usual)

    def without_weak_rivals(self, found: Detections, iou: float) -> Detections:
        """Drop each box that scores too little, and overlaps a weaker one that scores enough.

        It would take the other's place, and then not be reported.
        """
        is_kept = self.are_reached(found)
        weak, reported = found[~is_kept], found[is_kept]
        is_stronger = weak.confidence[:, None] >= reported.confidence
        is_rival = is_stronger & (pairwise_iou(weak.xyxy, reported.xyxy) > iou)
        is_kept[~is_kept] = ~is_rival.any(axis=1)
        return found[is_kept]
