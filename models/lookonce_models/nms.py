"""Per-class non-maximum suppression."""

import numpy as np

from lookonce_models.boxes import pairwise_iou
from lookonce_models.detections import Detections

# Candidates are compared a block at a time, so that a threshold of 0 costs no huge matrix.
BLOCK = 128
MOST_CANDIDATES = 10_000


def suppress(candidates: Detections, iou: float, limit: int) -> Detections:
    """Keep the `limit` best boxes that overlap no better box of their class by more than `iou`."""
    order = np.argsort(-candidates.confidence, kind="stable")[:MOST_CANDIDATES]
    kept = order[:0]
    for start in range(0, len(order), BLOCK):
        block = order[start : start + BLOCK]
        rows = np.concatenate([kept, block])
        clashes = pairwise_iou(candidates.xyxy[rows], candidates.xyxy[block]) > iou
        clashes &= candidates.class_id[rows, None] == candidates.class_id[block]
        alive = clashes[: len(kept)].sum(axis=0) == 0
        for index, clash in enumerate(clashes[len(kept) :]):
            if alive[index]:
                alive[index + 1 :] &= ~clash[index + 1 :]
        kept = np.concatenate([kept, block[alive]])
        if len(kept) >= limit:
            break
    return candidates[kept[:limit]]
