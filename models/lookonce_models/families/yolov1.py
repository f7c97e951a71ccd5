"""YOLOv1: [S, S, 5B + C]. Each cell has B × (x, y, √w, √h, confidence), then C probabilities."""

from functools import cache

import numpy as np

from lookonce_client.results import Cell
from lookonce_models.card import Card
from lookonce_models.families.family import Family, Selection, only_output
from lookonce_models.postprocess import boxes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensors


class YoloV1(Family):
    """Decodes a YOLOv1 grid. A box is a candidate for every class that scores enough."""

    name = "yolov1"

    def count_classes(self, outputs: Tensors, card: Card) -> int:
        side, boxes_a_cell = card.layout
        return only_output(outputs).size // side**2 - 5 * boxes_a_cell

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        grid, classes = only_output(outputs), len(card.labels)
        scores = grid_scores(grid, card).ravel()
        [hits] = (scores >= selection.confidence).nonzero()
        box, class_id = np.divmod(hits, classes)
        chosen = grid[..., :-classes].reshape(-1, 5)[box]
        centre = (chosen[:, :2] + _cell_of_box(*card.layout)[box]) / len(grid)
        xyxy = boxes.from_centres(np.asarray(centre, np.float32), chosen[:, 2:4] ** 2)
        # The paper's last layer is linear, so nothing else bounds its scores.
        return selection.of_classes(Detections(xyxy, scores[hits].clip(0, 1), class_id))

    def box_limit(self, outputs: Tensors, card: Card) -> int:
        """A cell learns one object, however many boxes it has."""
        return card.layout[0] ** 2

    def cells(self, outputs: Tensors, card: Card) -> list[list[Cell]]:
        scores = grid_scores(only_output(outputs), card).max(axis=2).clip(0, 1)
        return [
            [
                Cell(label=card.labels[best], class_id=best, confidence=round(float(cell[best]), 4))
                for cell, best in zip(row, row.argmax(axis=1).tolist(), strict=True)
            ]
            for row in scores
        ]


def grid_scores(grid: Floats, card: Card) -> Floats:
    """Confidence × class probability, as [S, S, B, C]."""
    classes = len(card.labels)
    return grid[:, :, 4:-classes:5, None] * grid[:, :, None, -classes:]


@cache
def _cell_of_box(side: int, count: int) -> Floats:
    """Column and row of each of the S × S × B boxes."""
    return np.array([(column, row) for row, column, _ in np.ndindex(side, side, count)], np.float32)
