"""Per-class non-maximum suppression."""

from collections import defaultdict

import numpy as np

from lookonce_models.postprocess.boxes import pairwise_iou
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Flags, Ints

MOST_CANDIDATES = 10_000
# Among so few boxes, plain loops are several times faster than NumPy. Between blocks, it wins.
BLOCK = 64


def suppress(candidates: Detections, iou: float, limit: int) -> Detections:
    """Keep the `limit` best boxes that overlap no better box of their class by more than `iou`."""
    order = (-candidates.confidence).argsort(kind="stable")[:MOST_CANDIDATES]
    if iou >= 1:
        return candidates[order[:limit]]
    kept = _survivors(candidates, order[:BLOCK], iou)
    for start in range(BLOCK, len(order), BLOCK):
        if len(kept) >= limit:
            break
        block = order[start : start + BLOCK]
        block = block[_clear_of(candidates[kept], candidates[block], iou)]
        kept = np.concatenate([kept, _survivors(candidates, block, iou)])
    return candidates[kept[:limit]]


def _clear_of(better: Detections, block: Detections, iou: float) -> Flags:
    clashes = pairwise_iou(better.xyxy, block.xyxy) > iou
    clashes &= better.class_id[:, None] == block.class_id
    return np.asarray(~clashes.any(axis=0))


def _survivors(candidates: Detections, block: Ints, iou: float) -> Ints:
    boxes, class_ids = candidates.xyxy[block].tolist(), candidates.class_id[block].tolist()
    kept: list[int] = []
    kept_by_class: dict[int, list[list[float]]] = defaultdict(list)
    for rank, (box, class_id) in enumerate(zip(boxes, class_ids, strict=True)):
        if not _overlaps(box, kept_by_class[class_id], iou):
            kept_by_class[class_id].append(box)
            kept.append(rank)
    return block[kept]


def _overlaps(box: list[float], others: list[list[float]], iou: float) -> bool:
    left, top, right, bottom = box
    area = (right - left) * (bottom - top)
    for x1, y1, x2, y2 in others:
        if x1 < right and left < x2 and y1 < bottom and top < y2:
            shared = (min(right, x2) - max(left, x1)) * (min(bottom, y2) - max(top, y1))
            if shared > iou * (area + (x2 - x1) * (y2 - y1) - shared):
                return True
    return False
