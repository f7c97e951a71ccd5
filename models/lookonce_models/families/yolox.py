"""YOLOX: YOLOv6's shape, from BGR pixels of 0 to 255 in the top left of a letterbox."""

from collections.abc import Mapping
from functools import cache
from typing import ClassVar

import numpy as np

from lookonce_models.card import Card
from lookonce_models.families.family import Evidence, only_output
from lookonce_models.families.graph import STRIDES, Graph
from lookonce_models.families.selection import Selection
from lookonce_models.families.yolov5 import YoloV6
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensors


class DecodedYoloX(YoloV6):
    """An export that decodes its own boxes. Only `--family` can tell it from YOLOv6."""

    name, hints = "yolox-decoded", ("yolox",)
    card_fields: ClassVar[Mapping[str, object]] = {
        "resize": "letterbox-top-left",
        "colours": "bgr",
        "white": 255,
    }


class YoloX(DecodedYoloX):
    """The usual export, whose boxes are still relative to their cells."""

    name = "yolox"

    def recognise(self, graph: Graph) -> Evidence:
        is_raw = graph.shape[0] in graph.cell_counts and not super().recognise(graph)
        return Evidence.SHAPE if is_raw else Evidence.NONE

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        rows = only_output(outputs)
        keep = rows[:, 4] >= selection.confidence
        rows, cells = rows[keep], _cells(card.width, card.height)[keep]
        xywh = np.hstack([rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])]) * cells[:, 2:]
        return selection.from_scores(xywh, rows[:, 4:5] * rows[:, 5:], card)


@cache
def _cells(width: int, height: int) -> Floats:
    """Column, row and stride of each cell, from the finest grid to the coarsest."""
    cells = [
        (column, row, stride)
        for stride in STRIDES
        for row, column in np.ndindex(height // stride, width // stride)
    ]
    return np.array(cells, np.float32)


FAMILIES = [YoloX(), DecodedYoloX()]
