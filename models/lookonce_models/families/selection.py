"""Choose the candidates among a network's boxes, by score and class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce_models.card import Card
from lookonce_models.postprocess import boxes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats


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
        class_ids = np.arange(scores.shape[1])
        if self.class_ids:
            class_ids = np.unique(self.class_ids)
            scores = scores[:, class_ids]
        if self.every_class:
            box, column = np.nonzero(scores >= self.confidence)
        else:
            [box] = np.nonzero(scores.max(axis=1) >= self.confidence)
            column = scores[box].argmax(axis=1)
        xyxy = boxes.from_centres(xywh[:, :2], xywh[:, 2:]) / boxes.corner(card.width, card.height)
        return Detections(xyxy[box], scores[box, column], class_ids[column])

    def of_classes(self, found: Detections) -> Detections:
        """Select from boxes that have one class each, and score enough."""
        return found[np.isin(found.class_id, self.class_ids)] if self.class_ids else found
