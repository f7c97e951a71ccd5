"""YOLOs whose graph ends at the head's last convolutions, so that few boxes need decoding."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookonce_models.card import Card
from lookonce_models.families.family import Family, Selection
from lookonce_models.postprocess import boxes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensors

# Rounding must not drop a cell whose score is the very threshold.
LOGIT_SLACK = 1e-3
# Past this, float32's exponential overflows.
MAX_LOGIT = 80


class CutYolo(Family):
    """For each of the card's `strides`, the same few outputs of [H, W, channels]: raw logits."""

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        floor, levels = _logit(selection.confidence) - LOGIT_SLACK, by_level(outputs, card)
        parts = [self.decode_level(maps, card, level, floor) for level, maps in enumerate(levels)]
        xywh, scores = map(np.concatenate, zip(*parts, strict=True))
        rows, columns, _ = levels[0][0].shape
        size = boxes.corner(columns, rows) * card.strides[0]
        return selection.from_fractions(xywh / size, scores)

    @abstractmethod
    def decode_level(
        self, maps: Sequence[Floats], card: Card, level: int, floor: float
    ) -> tuple[Floats, Floats]:
        """[n, 4] centres and sizes in pixels, and [n, C] scores, where a logit reaches `floor`."""


class CutYoloV5(CutYolo):
    """YOLOv5 and v7. One output, with a box, objectness and the classes for each anchor."""

    name = "yolov5-cut"

    def decode_level(
        self, maps: Sequence[Floats], card: Card, level: int, floor: float
    ) -> tuple[Floats, Floats]:
        [logits], anchors = maps, np.array(card.anchors[level], np.float32)
        logits = logits.reshape(*logits.shape[:2], len(anchors), -1)
        row, column, anchor = np.nonzero(logits[..., 4] >= floor)
        values = sigmoid(logits[row, column, anchor])
        centres = (2 * values[:, :2] - 0.5 + _points(column, row)) * card.strides[level]
        sizes = (2 * values[:, 2:4]) ** 2 * anchors[anchor]
        return np.hstack([centres, sizes]), values[:, 4:5] * values[:, 5:]


class CutYoloV8(CutYolo):
    """YOLOv6 and v8 to YOLO26. Distances to a box's four sides, perhaps in bins; and classes."""

    name = "yolov8-cut"

    def decode_level(
        self, maps: Sequence[Floats], card: Card, level: int, floor: float
    ) -> tuple[Floats, Floats]:
        sides, classes = maps
        passes = np.zeros(classes.shape[:2], bool)
        passes.flat[np.flatnonzero(classes >= floor) // classes.shape[2]] = True
        row, column = np.nonzero(passes)
        distances = sides[row, column]
        if (bins := sides.shape[2] // 4) > 1:
            logits = distances.reshape(-1, 4, bins)
            weights = np.exp(logits - logits.max(axis=2, keepdims=True))
            distances = weights @ np.arange(bins, dtype=np.float32) / weights.sum(axis=2)
        before, after = distances[:, :2], distances[:, 2:]
        xywh = np.hstack([_points(column, row) + 0.5 + (after - before) / 2, before + after])
        return xywh * card.strides[level], sigmoid(classes[row, column])


class CutYoloV10(CutYoloV8):
    """YOLOv10, and YOLO26 end to end, in which every class that scores enough counts."""

    name, needs_nms = "yolov10-cut", False

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        return super().decode(outputs, card, replace(selection, every_class=True))


class CutYoloX(CutYolo):
    """YOLOX. A box relative to its cell, objectness, and classes."""

    name = "yolox-cut"

    def decode_level(
        self, maps: Sequence[Floats], card: Card, level: int, floor: float
    ) -> tuple[Floats, Floats]:
        offsets, objectness, classes = maps
        cells = row, column = np.nonzero(objectness[..., 0] >= floor)
        box = offsets[cells]
        xywh = np.hstack([box[:, :2] + _points(column, row), np.exp(box[:, 2:])])
        return xywh * card.strides[level], sigmoid(objectness[cells]) * sigmoid(classes[cells])


def by_level(outputs: Tensors, card: Card) -> list[list[Floats]]:
    """The outputs for each stride."""
    maps, count = [outputs[name] for name in card.outputs], len(card.outputs) // len(card.strides)
    return [maps[start : start + count] for start in range(0, len(maps), count)]


def sigmoid(logits: Floats) -> Floats:
    scores: Floats = 1 / (1 + np.exp(np.minimum(-logits, MAX_LOGIT)))
    return scores


def _logit(score: float) -> float:
    if score <= 0:
        return -np.inf
    score = min(score, 1 - 1e-6)  # In float32, the sigmoid of a large logit is exactly 1.
    return float(np.log(score / (1 - score)))


def _points(column: np.ndarray, row: np.ndarray) -> Floats:
    return np.stack([column, row], axis=1).astype(np.float32)
