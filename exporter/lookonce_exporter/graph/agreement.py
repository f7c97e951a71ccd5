"""Measure how far two forms of one network differ, given each one's output for some images."""

from collections.abc import Sequence

import numpy as np
from numpy.linalg import norm

from lookonce_client.options import Options
from lookonce_models.card import Card
from lookonce_models.families import family_of
from lookonce_models.families.detr import RawDetr
from lookonce_models.families.family import Selection, only_output
from lookonce_models.families.yolov1 import grid_scores
from lookonce_models.postprocess.boxes import pairwise_iou
from lookonce_models.postprocess.nms import suppress
from lookonce_models.utils.arrays import Floats, Tensors

SERVED = Options()
# A detection may have its counterpart below the threshold, or among those that NMS dropped.
COUNTERPARTS = Selection(SERVED.confidence / 4, every_class=True)


def in_detections(
    actual: Sequence[Tensors], expected: Sequence[Tensors], card: Card
) -> float | None:
    """The share of all scores that the other side lacks, or None if neither detects anything.

    A detection loses the gap to its counterpart's score, and more the less their boxes overlap.
    """
    decode, lost, total = family_of(card).decode, 0.0, 0.0
    for ours, theirs in zip([*actual, *expected], [*expected, *actual], strict=True):
        candidates = decode(ours, card, Selection(SERVED.confidence))
        found = suppress(candidates, SERVED.iou, SERVED.max_detections)
        others, scores = decode(theirs, card, COUNTERPARTS), found.confidence[:, None]
        overlap = pairwise_iou(found.xyxy, others.xyxy) * (
            found.class_id[:, None] == others.class_id
        )
        shares = np.abs(1 - others.confidence / scores) + 1 - overlap
        lost += float(shares.min(axis=1, initial=1) @ found.confidence)
        total += float(found.confidence.sum())
    # The 1 keeps a single faint detection from deciding.
    return lost / (total + 1) if total else None


def in_outputs(actual: Sequence[Tensors], expected: Sequence[Tensors], card: Card) -> float:
    """The largest difference, relative to its norm, in any part of the output."""
    parts = zip(_parts(actual, card), _parts(expected, card), strict=True)
    # The 1 keeps scores that are all near zero from making a tiny error look large.
    differences = [norm(first - second) / (norm(second) + 1) for first, second in parts]
    if card.head == "yolo9000":  # A class id is right or wrong, however near.
        differences.append(np.mean(_stacked(actual)[..., 5] != _stacked(expected)[..., 5]))
    return float(np.max(differences))


def _stacked(outputs: Sequence[Tensors]) -> Floats:
    return np.stack([only_output(each) for each in outputs])


def _parts(outputs: Sequence[Tensors], card: Card) -> list[Floats]:
    """Boxes and scores apart: in one norm, pixels would drown the scores."""
    if isinstance(family_of(card), RawDetr):
        # Sorted, because rounding may reorder the queries that RT-DETR picks by their scores.
        return [np.sort([each[name] for each in outputs], axis=1) for name in card.outputs]
    output = _stacked(outputs)
    if card.head == "yolov1":
        # An empty cell's classes are never trained, so they count only through the scores.
        scored = np.stack([grid_scores(grid, card) for grid in output])
        return [output[..., : -len(card.labels)], scored]
    classes = [output[..., 5:]] if card.head == "darknet" else []
    return [output[..., :4], output[..., 4], *classes]
