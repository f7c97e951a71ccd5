"""Choose the candidates among a network's boxes, by score and class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.postprocess import boxes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensor


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of a box's classes make it a candidate."""

    confidence: float
    # Empty means all.
    class_ids: Sequence[int] = ()
    # Whether each class that scores enough counts, or only the best of `class_ids`.
    every_class: bool = False

    def from_scores(self, xywh: Floats, scores: Floats, card: Card) -> Detections:
        """Select from [n, 4] centres and sizes in the input's pixels, and [n, C] scores."""
        return self.from_fractions(xywh / boxes.corner(card.width, card.height), scores)

    def from_fractions(self, xywh: Floats, scores: Floats) -> Detections:
        """Select from [n, 4] centres and sizes in fractions of the input, and [n, C] scores."""
        class_ids = np.arange(scores.shape[1])
        if self.class_ids:
            class_ids = np.unique(self.class_ids)
            scores = scores[:, class_ids]
        if self.every_class:
            box, column = np.nonzero(scores >= self.confidence)
        else:
            [box] = np.nonzero(scores.max(axis=1) >= self.confidence)
            column = scores[box].argmax(axis=1)
        xyxy = boxes.from_centres(xywh[:, :2], xywh[:, 2:])
        return Detections(xyxy[box], scores[box, column], class_ids[column])

    def from_ids(self, xyxy: Tensor, scores: Floats, ids: Tensor, card: Card) -> Detections:
        """Select from [n, 4] boxes in fractions of the input, with one score and class each."""
        # Some tools pad with -1.
        keep = (scores >= self.confidence) & (ids != -1)
        if (ids[keep] % 1).any():
            raise ModelError("returns no class id, but a number that is not whole")
        if (highest := ids[keep].max(initial=0)) >= len(card.labels):
            raise ModelError(f"returns class {highest:.0f}, but has {len(card.labels)} labels")
        return self.of_classes(Detections(xyxy[keep], scores[keep], ids[keep].astype(np.intp)))

    def of_classes(self, found: Detections) -> Detections:
        """Select from boxes that have one class each, and score enough."""
        return found[np.isin(found.class_id, self.class_ids)] if self.class_ids else found
