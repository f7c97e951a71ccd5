"""The YOLOs that other tools export, from v5 on."""

from functools import cache

import numpy as np

from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families.cut_yolo import CutYoloV5, CutYoloV8, CutYoloV10, CutYoloX
from lookonce_models.families.family import STRIDES, Evidence, Family, Graph, Selection, only_output
from lookonce_models.postprocess import boxes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensors

YOLOX_INPUT = {"resize": "letterbox-top-left", "colours": "bgr", "white": 255}


class ObjectnessRows(Family):
    """[boxes, 5 + C]: centre and size in pixels, objectness, and the classes."""

    def count_classes(self, outputs: Tensors, card: Card) -> int:
        return len(only_output(outputs).T) - 5

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        rows = only_output(outputs)
        rows = rows[rows[:, 4] >= selection.confidence]
        return selection.from_scores(rows[:, :4], rows[:, 4:5] * rows[:, 5:], card)


class ClassIdRows(Family):
    """[boxes, 6]: xyxy in pixels, score and class."""

    def box_limit(self, outputs: Tensors, card: Card) -> int:
        return len(only_output(outputs))

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        rows = only_output(outputs)
        if rows.shape[1] != 6:
            raise ModelError("returns no class id in a sixth and last column")
        xyxy = rows[:, :4] / boxes.corner(card.width, card.height)
        return selection.from_ids(xyxy, rows[:, 4], rows[:, 5], card)


class YoloV5(ObjectnessRows):
    """YOLOv5 and v7, with three rows for each cell."""

    name, hints = "yolov5", ("yolov5", "yolov6", "yolov7")
    cut_head = CutYoloV5.name

    def recognise(self, graph: Graph) -> Evidence:
        return Evidence.SHAPE if graph.shape[0] / 3 in graph.cell_counts else Evidence.NONE


class YoloV6(ObjectnessRows):
    """YOLOv6, with one row for each cell."""

    name, hints = "yolov6", ("yolov6", "yolov5")
    cut_head = CutYoloV8.name

    def recognise(self, graph: Graph) -> Evidence:
        return _one_row_a_cell(graph, decoded=True)


class DecodedYoloX(ObjectnessRows):
    """A YOLOX that decodes its own boxes. Only `--family` can tell it from YOLOv6."""

    name, hints, card_fields = "yolox-decoded", ("yolox",), YOLOX_INPUT
    cut_head = CutYoloX.name

    def recognise(self, graph: Graph) -> Evidence:
        return _one_row_a_cell(graph, decoded=True)


class YoloX(ObjectnessRows):
    """YOLOX's usual export, whose boxes are still relative to their cells."""

    name, hints, card_fields = "yolox", ("yolox",), YOLOX_INPUT
    cut_head = CutYoloX.name

    def recognise(self, graph: Graph) -> Evidence:
        return _one_row_a_cell(graph, decoded=False)

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        rows = only_output(outputs)
        keep = rows[:, 4] >= selection.confidence
        rows, cells = rows[keep], _cells(card.width, card.height)[keep]
        xywh = np.hstack([rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])]) * cells[:, 2:]
        return selection.from_scores(xywh, rows[:, 4:5] * rows[:, 5:], card)


class YoloV8(Family):
    """YOLOv8, v9, 11 and 12: [4 + C, boxes], as centre, size and class scores."""

    name, hints = "yolov8", ("yolov8", "yolov9", "yolo11", "yolov12")
    cut_head = CutYoloV8.name

    def recognise(self, graph: Graph) -> Evidence:
        return Evidence.SHAPE if graph.shape[1] in graph.cell_counts else Evidence.NONE

    def count_classes(self, outputs: Tensors, card: Card) -> int:
        return len(only_output(outputs)) - 4

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        columns = only_output(outputs)
        rows = columns[:, columns[4:].max(axis=0) >= selection.confidence].T
        return selection.from_scores(rows[:, :4], rows[:, 4:], card)


class YoloV10(ClassIdRows):
    """YOLOv10, YOLO26 end to end, and Ultralytics' `nms=True`. The graph chooses the boxes."""

    name, hints, needs_nms = "yolov10", ("yolov10", "yolo26"), False
    cut_head = CutYoloV10.name

    def recognise(self, graph: Graph) -> Evidence:
        if graph.says_rt_detr:
            return Evidence.AGAINST
        if graph.has_fractions:  # It may be an RT-DETR that does not say so.
            return Evidence.NONE
        # Ultralytics' raw outputs have their boxes in columns, so rows of six are finished boxes.
        is_ultralytics = {"end2end", "args", "task"} & graph.metadata.keys()
        says_so = is_ultralytics or "YOLOv10" in graph.metadata.get("description", "")
        return Evidence.METADATA if graph.shape[1] == 6 and says_so else Evidence.NONE


def _one_row_a_cell(graph: Graph, *, decoded: bool) -> Evidence:
    if graph.shape[0] not in graph.cell_counts:
        return Evidence.NONE
    # Centres in pixels span the input. As offsets in cells, they would all be small.
    is_decoded = only_output(graph.outputs)[:, :2].max() >= graph.width / 4
    return Evidence.SHAPE if is_decoded == decoded else Evidence.NONE


@cache
def _cells(width: int, height: int) -> Floats:
    """Column, row and stride of each cell, from the finest grid to the coarsest."""
    cells = [
        (column, row, stride)
        for stride in STRIDES
        for row, column in np.ndindex(height // stride, width // stride)
    ]
    return np.array(cells, np.float32)
