"""YOLO9000, as `lookonce export` writes it: [boxes, 6], as xyxy, score and class."""

import numpy as np

from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families.family import Family, only_output
from lookonce_models.families.selection import Selection
from lookonce_models.postprocess import boxes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors


class Yolo9000(Family):
    """Decodes boxes that have one class each, since the graph has walked its WordTree."""

    name = "yolo9000"

    def count_classes(self, outputs: Tensors, card: Card) -> None:
        return None

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        rows = only_output(outputs)
        # Some tools pad with -1.
        rows = rows[(rows[:, 4] >= selection.confidence) & (rows[:, 5] != -1)]
        if rows.shape[1] != 6 or (rows[:, 5] % 1).any():
            raise ModelError("returns no class id in a sixth and last column")
        if (highest := rows[:, 5].max(initial=0)) >= len(card.labels):
            raise ModelError(f"returns class {highest:.0f}, but has {len(card.labels)} labels")
        xyxy = rows[:, :4] / boxes.corner(card.width, card.height)
        return selection.of_classes(Detections(xyxy, rows[:, 4], rows[:, 5].astype(np.intp)))


FAMILIES = [Yolo9000()]
