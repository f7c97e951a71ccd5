"""YOLO9000, as `lookonce export` writes it: [boxes, 6], as xyxy, score and class."""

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
        if rows.shape[1] != 6:
            raise ModelError("returns no class id in a sixth and last column")
        xyxy = rows[:, :4] / boxes.corner(card.width, card.height)
        return selection.from_ids(xyxy, rows[:, 4], rows[:, 5], card)


FAMILIES = [Yolo9000()]
