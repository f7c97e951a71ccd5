"""The paper's error analysis (after Hoiem et al.): what a class's top detections overlap."""

from collections import Counter

import numpy as np

from lookonce_models.evaluation.matching import RankedDetection
from lookonce_models.labels import canonical

VERDICTS = ("correct", "localisation", "similar", "other", "background")
SIMILAR = (
    {"airplane", "bicycle", "boat", "bus", "car", "motorcycle", "train"},
    {"bird", "cat", "cow", "dog", "horse", "person", "sheep"},
    {"chair", "couch", "dining table"},
    {"airplane", "bird"},
)


def diagnose(
    top: list[RankedDetection], class_id: int, labels: tuple[str, ...]
) -> dict[str, float]:
    """The share of `top` that gets each verdict."""
    names = [canonical(label) for label in labels]
    alike = set().union(*(group for group in SIMILAR if names[class_id] in group))
    similar = np.array([name in alike for name in names])

    def verdict(detection: RankedDetection) -> str:
        own = detection.ious[detection.sample.class_id == class_id].max(initial=0)
        touched = detection.sample.class_id[detection.ious > 0.1]
        if own > 0.1:
            return "correct" if own >= 0.5 else "localisation"
        if len(touched):
            return "similar" if similar[touched].any() else "other"
        return "background"

    counts = Counter(map(verdict, top))
    return {name: counts[name] / len(top) for name in VERDICTS}
