"""Match each class's detections to the labelled objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce_models.datasets import Sample
from lookonce_models.postprocess.boxes import area, pairwise_iou
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Flags, Floats


@dataclass(frozen=True, slots=True, eq=False)
class RankedDetection:
    """One detection, with its IoU against every object in its image."""

    confidence: float
    sample: Sample
    ious: Floats
    # The largest share of it that lies in one crowd of its class.
    in_crowd: float


def rank(
    samples: Sequence[Sample], found: Sequence[Detections], classes: int
) -> list[list[RankedDetection]]:
    """Each class's detections over all images, most confident first."""
    ranked: list[list[RankedDetection]] = [[] for _ in range(classes)]
    for sample, detections in zip(samples, found, strict=True):
        rows = zip(
            detections.class_id.tolist(),
            detections.confidence.tolist(),
            pairwise_iou(detections.xyxy, sample.xyxy),
            _crowd_shares(detections, sample).tolist(),
            strict=True,
        )
        for class_id, confidence, ious, in_crowd in rows:
            ranked[class_id].append(RankedDetection(confidence, sample, ious, in_crowd))
    return [sorted(each, key=lambda detection: -detection.confidence) for each in ranked]


def _crowd_shares(detections: Detections, sample: Sample) -> Floats:
    shares = np.zeros(len(detections), np.float32)
    for class_id, box in sample.ignored:
        inside = np.clip(detections.xyxy.reshape(-1, 2, 2), box[:2], box[2:]).reshape(-1, 4)
        share = area(inside) / area(detections.xyxy) * (detections.class_id == class_id)
        shares = np.maximum(shares, share)
    return shares


def voc_hits(ranked: list[RankedDetection], class_id: int) -> tuple[Flags, Floats]:
    """Which detections are true positives by VOC's rule, and their confidences.

    Each is matched to the object that it overlaps most, and only an object's first match counts.
    Detections of difficult objects and crowds count neither way, and are left out of the result.
    """
    hits, confidences, taken = [], [], set()
    for detection in ranked:
        ious = detection.ious * (detection.sample.class_id == class_id)
        if not len(ious) or ious[best := int(ious.argmax())] < 0.5:
            if detection.in_crowd >= 0.5:
                continue
            hits.append(False)
        elif detection.sample.difficult[best]:
            continue
        else:
            hits.append((detection.sample, best) not in taken)
            taken.add((detection.sample, best))
        confidences.append(detection.confidence)
    return np.array(hits, bool), np.array(confidences, np.float32)


def coco_hits(ranked: list[RankedDetection], class_id: int, threshold: float) -> Flags:
    """Which detections are true positives by COCO's rule: each takes the best unmatched object."""
    hits = []
    free: dict[Sample, Flags] = {}
    for detection in ranked:
        sample = detection.sample
        close = (detection.ious >= threshold) & (sample.class_id == class_id)
        open_objects = close & free.setdefault(sample, ~sample.difficult)
        if open_objects.any():
            free[sample][(detection.ious * open_objects).argmax()] = False
            hits.append(True)
        elif detection.in_crowd < threshold and not (close & sample.difficult).any():
            hits.append(False)
    return np.array(hits, bool)
