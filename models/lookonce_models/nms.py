"""Per-class non-maximum suppression."""

from collections import defaultdict

from lookonce_models.detections import Detections

MOST_CANDIDATES = 10_000


def suppress(candidates: Detections, iou: float, limit: int) -> Detections:
    """Keep the `limit` best boxes that overlap no better box of their class by more than `iou`.

    Most boxes meet only a few kept ones, so plain loops are several times faster than NumPy's.
    """
    order = (-candidates.confidence).argsort(kind="stable")[:MOST_CANDIDATES]
    boxes, class_ids = candidates.xyxy[order].tolist(), candidates.class_id[order].tolist()
    kept: list[int] = []
    kept_by_class: dict[int, list[list[float]]] = defaultdict(list)
    for rank, (box, class_id) in enumerate(zip(boxes, class_ids, strict=True)):
        if iou >= 1 or not _overlaps(box, kept_by_class[class_id], iou):
            kept_by_class[class_id].append(box)
            kept.append(rank)
            if len(kept) == limit:
                break
    return candidates[order[kept]]


def _overlaps(box: list[float], others: list[list[float]], iou: float) -> bool:
    left, top, right, bottom = box
    area = (right - left) * (bottom - top)
    for x1, y1, x2, y2 in others:
        if x1 < right and left < x2 and y1 < bottom and top < y2:
            shared = (min(right, x2) - max(left, x1)) * (min(bottom, y2) - max(top, y1))
            if shared > iou * (area + (x2 - x1) * (y2 - y1) - shared):
                return True
    return False
