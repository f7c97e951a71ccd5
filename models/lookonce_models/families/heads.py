"""Turn a network's output tensor into candidate boxes, in fractions of its input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lookonce_models.card import Card, Head
from lookonce_models.errors import OptionError
from lookonce_models.postprocess.boxes import corner
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats

STRIDES = (8, 16, 32)


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of a box's classes make it a candidate."""

    confidence: float
    # Empty means all.
    class_ids: Sequence[int] = ()
    # Whether each class that scores enough counts, or only the best of `class_ids`.
    every_class: bool = False

    def among(self, found: Detections) -> Detections:
        return found[np.isin(found.class_id, self.class_ids)] if self.class_ids else found


def grid_scores(grid: Floats, card: Card) -> Floats:
    """YOLOv1's confidence × class probability, as [S, S, B, C]."""
    classes = len(card.labels)
    return grid[:, :, 4:-classes:5, None] * grid[:, :, None, -classes:]


def yolov1(grid: Floats, card: Card, selection: Selection) -> Detections:
    """[S, S, 5B + C]. A box is a candidate for every class that scores enough."""
    classes, scores = len(card.labels), grid_scores(grid, card).ravel()
    [hits] = (scores >= selection.confidence).nonzero()
    box, class_id = np.divmod(hits, classes)
    chosen = grid[..., :-classes].reshape(-1, 5)[box]
    centre = (chosen[:, :2] + _cell_of_box(*card.layout)[box]) / len(grid)
    # The paper's last layer is linear, so nothing else bounds its scores.
    confidence = np.minimum(scores[hits], 1)
    return selection.among(Detections(_xyxy(centre, chosen[:, 2:4] ** 2), confidence, class_id))


def yolov5(rows: Floats, card: Card, selection: Selection) -> Detections:
    """[boxes, 5 + C]: centre, size, objectness, classes."""
    rows = rows[rows[:, 4] >= selection.confidence]
    return _select(rows[:, :4], rows[:, 4:5] * rows[:, 5:], card, selection)


def darknet(rows: Floats, card: Card, selection: Selection) -> Detections:
    """As `yolov5`, but every class that scores enough counts."""
    return yolov5(rows, card, replace(selection, every_class=True))


def yolox(rows: Floats, card: Card, selection: Selection) -> Detections:
    """As `yolov5`, but with boxes still relative to their cells."""
    keep = rows[:, 4] >= selection.confidence
    rows, cells = rows[keep], _cells(card.width, card.height)[keep]
    xywh = np.hstack([rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])]) * cells[:, 2:]
    return _select(xywh, rows[:, 4:5] * rows[:, 5:], card, selection)


def yolov8(columns: Floats, card: Card, selection: Selection) -> Detections:
    """[4 + C, boxes]: centre, size, class scores."""
    rows = columns[:, columns[4:].max(axis=0) >= selection.confidence].T
    return _select(rows[:, :4], rows[:, 4:], card, selection)


def scored_boxes(rows: Floats, card: Card, selection: Selection) -> Detections:
    """[boxes, 6]: xyxy, score, class."""
    rows = rows[rows[:, 4] >= selection.confidence]
    if (highest := rows[:, 5].max(initial=0)) >= len(card.labels):
        raise OptionError(
            f"{card.name} found class {highest:.0f}, but has {len(card.labels)} labels"
        )
    xyxy = rows[:, :4] / corner(card.width, card.height)
    return selection.among(Detections(xyxy, rows[:, 4], rows[:, 5].astype(np.intp)))


HEADS: dict[Head, Callable[[Floats, Card, Selection], Detections]] = {
    "yolov1": yolov1,
    "darknet": darknet,
    "yolo9000": scored_boxes,
    "yolov5": yolov5,
    "yolov8": yolov8,
    "yolov10": scored_boxes,
    "yolox": yolox,
}
# These networks are trained to give each object one box, so boxes that overlap are all real.
WITHOUT_NMS = ("yolov10",)


def fits(shape: tuple[int, ...], card: Card) -> bool:
    """Whether one image's output has the shape that the card's head decodes."""
    classes = len(card.labels)
    match card.head:
        case "yolov1":
            return shape == card.output_shape
        case "yolov8":
            return shape[:-1] == (4 + classes,)
        case "yolov10" | "yolo9000":
            return shape[1:] == (6,)
        case "yolox":
            return shape == (len(_cells(card.width, card.height)), 5 + classes)
        case "darknet" | "yolov5":
            return shape[1:] == (5 + classes,)


def _select(xywh: Floats, scores: Floats, card: Card, selection: Selection) -> Detections:
    """`xywh` is [n, 4] in pixels, and `scores` is [n, C]."""
    class_ids = np.arange(scores.shape[1])
    if selection.class_ids:
        class_ids = np.unique(selection.class_ids)
        scores = scores[:, class_ids]
    if selection.every_class:
        box, column = np.nonzero(scores >= selection.confidence)
    else:
        [box] = np.nonzero(scores.max(axis=1) >= selection.confidence)
        column = scores[box].argmax(axis=1)
    xyxy = _xyxy(xywh[:, :2], xywh[:, 2:]) / corner(card.width, card.height)
    return Detections(xyxy[box], scores[box, column], class_ids[column])


def _xyxy(centre: Floats, size: Floats) -> Floats:
    half = size / 2
    return np.concatenate([centre - half, centre + half], axis=1)


@cache
def _cell_of_box(side: int, boxes: int) -> Floats:
    """Column and row of each of YOLOv1's S × S × B boxes."""
    return np.array([(column, row) for row, column, _ in np.ndindex(side, side, boxes)], np.float32)


@cache
def _cells(width: int, height: int) -> Floats:
    """Column, row and stride of each cell, from the finest grid to the coarsest."""
    cells = [
        (column, row, stride)
        for stride in STRIDES
        for row, column in np.ndindex(height // stride, width // stride)
    ]
    return np.array(cells, np.float32)
