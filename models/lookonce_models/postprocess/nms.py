"""Non-maximum suppression."""

import numpy as np

from lookonce_models.postprocess.boxes import pairwise_iou
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Flags

MAX_CANDIDATES = 10_000
# Candidates are compared this many at a time, which bounds both the memory and the Python steps.
BLOCK = 64


def suppress(candidates: Detections, iou: float, limit: int, iou_across: float = 1) -> Detections:
    """Keep the `limit` best boxes that clash with no better one that is kept."""
    order = (-candidates.confidence).argsort(kind="stable")[:MAX_CANDIDATES]
    if min(iou, iou_across) >= 1:
        return candidates[order[:limit]]
    kept = order[:0]
    for start in range(0, len(order), BLOCK):
        if len(kept) >= limit:
            break
        block = order[start : start + BLOCK]
        if len(kept):
            block = block[
                ~clashes(candidates[kept], candidates[block], iou, iou_across).any(axis=0)
            ]
        remaining = candidates[block]
        survivors: list[int] = []
        for rank, row in enumerate(clashes(remaining, remaining, iou, iou_across).tolist()):
            if not any(row[better] for better in survivors):
                survivors.append(rank)
        kept = np.concatenate([kept, block[survivors]])
    return candidates[kept[:limit]]


def clashes(first: Detections, second: Detections, iou: float, iou_across: float = 1) -> Flags:
    """[n, m]: which pairs overlap by more than `iou`, or `iou_across` if their classes differ."""
    is_same_class = first.class_id[:, None] == second.class_id
    overlaps = pairwise_iou(first.xyxy, second.xyxy)
    return np.where(is_same_class, overlaps > iou, overlaps > iou_across)
