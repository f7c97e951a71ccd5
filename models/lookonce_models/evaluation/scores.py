"""Average precision, precision and recall, false alarms, and the report that holds them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np
from pydantic import BaseModel, Field

from lookonce_client.options import Options
from lookonce_models.datasets import Dataset
from lookonce_models.evaluation.diagnosis import VERDICTS, diagnose
from lookonce_models.evaluation.matching import coco_hits, rank, voc_hits
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Flags, Floats

COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()
DEFAULT_CONFIDENCE = Options().confidence
ALARM_CONFIDENCES = (DEFAULT_CONFIDENCE, 0.5)
# With fewer images of a class, one of them moves its AP by 10 points or more.
MIN_IMAGES = 10


class OperatingPoint(BaseModel):
    """What a class's detections of at least this confidence achieve, in percent."""

    confidence: float
    precision: float
    recall: float


class FalseAlarms(BaseModel):
    """The boxes of at least this confidence in images with no object, and how many have one."""

    confidence: float
    boxes: int
    images: int


class Report(BaseModel):
    """A detector's scores on a data set, in percent. Classes with no object are left out."""

    images: int
    map: float
    ap: dict[str, float]
    at_default: dict[str, OperatingPoint]
    at_best: dict[str, OperatingPoint]
    errors: dict[str, float]
    empty_images: int = 0
    false_alarms: list[FalseAlarms] = []
    coco: dict[str, float] | None = None
    # For each class, the precision at a recall of 0, 1, ... 100 percent.
    curves: dict[str, list[float]] = Field(exclude=True)


def score(dataset: Dataset, found: Sequence[Detections], *, coco: bool = False) -> Report:
    """Score one `Detections` for each sample, in the data set's own class ids."""
    labels, samples = dataset.labels, dataset.samples
    to_find = np.concatenate([sample.class_id[~sample.difficult] for sample in samples])
    counts = np.bincount(to_find, minlength=len(labels))

    curves, at_default, at_best, diagnoses, coco_aps = {}, {}, {}, [], []
    for class_id, ranked in enumerate(rank(samples, found, len(labels))):
        if not (count := int(counts[class_id])):
            continue
        label, (hits, confidences) = labels[class_id], voc_hits(ranked, class_id)
        curves[label] = precision_curve(hits, count)
        at_default[label] = _operating_point(hits, confidences, count, DEFAULT_CONFIDENCE)
        best = _best_confidence(hits, confidences, count)
        at_best[label] = _operating_point(hits, confidences, count, best)
        if top := [detection for detection in ranked if detection.in_crowd < 0.5][:count]:
            diagnoses.append(diagnose(top, class_id, labels))
        if coco:
            by_threshold = (coco_hits(ranked, class_id, iou) for iou in COCO_THRESHOLDS)
            coco_aps.append([fmean(precision_curve(each, count)) for each in by_threshold])

    ap = {label: fmean(curve[::10]) for label, curve in curves.items()}
    report = Report(
        images=len(samples),
        map=round(fmean(ap.values() or [0]), 2),
        ap={label: round(value, 2) for label, value in ap.items()},
        at_default=at_default,
        at_best=at_best,
        errors={
            name: round(100 * fmean([each[name] for each in diagnoses] or [0]), 2)
            for name in VERDICTS
        },
        curves=curves,
    )
    if coco_aps:
        by_iou = np.mean(coco_aps, axis=0)
        summary = {"ap": by_iou.mean(), "ap50": by_iou[0], "ap75": by_iou[5]}
        report.coco = {name: round(float(value), 2) for name, value in summary.items()}
    return report


def count_false_alarms(found: Sequence[Detections]) -> list[FalseAlarms]:
    """`found` is what was detected in images with no object."""
    alarms = []
    for confidence in ALARM_CONFIDENCES:
        counts = [int((each.confidence >= confidence).sum()) for each in found]
        images = sum(map(bool, counts))
        alarms.append(FalseAlarms(confidence=confidence, boxes=sum(counts), images=images))
    return alarms


def too_few_images(dataset: Dataset, expected: Iterable[int] = ()) -> str | None:
    """A warning, if some class is in too few of the images for its score to be believed.

    A class that is in none counts only if its id is `expected`.
    """
    images = Counter(
        class_id for each in dataset.samples for class_id in set(each.class_id[~each.difficult])
    )
    images.update(dict.fromkeys(expected, 0))
    rare = [f"{dataset.labels[each]} ({n})" for each, n in sorted(images.items()) if n < MIN_IMAGES]
    if not rare:
        return None
    return (
        f"Fewer than {MIN_IMAGES} of the images that are scored show {', '.join(rare[:20])}. "
        "That is too few for a score to mean anything; label more, or hold more out"
    )


def _operating_point(
    hits: Flags, confidences: Floats, objects: int, confidence: float
) -> OperatingPoint:
    kept = hits[confidences >= confidence]
    return OperatingPoint(
        confidence=confidence,
        precision=round(100 * float(kept.sum()) / max(1, len(kept)), 2),
        recall=round(100 * float(kept.sum()) / objects, 2),
    )


def _best_confidence(hits: Flags, confidences: Floats, objects: int) -> float:
    """The threshold, in hundredths, with the highest F1. Of several as good, the middle one."""
    thresholds = np.arange(1, 100) / 100
    kept = confidences >= thresholds[:, None].astype(np.float32)
    f1 = (kept & hits).sum(axis=1) / (kept.sum(axis=1) + objects)
    best = thresholds[f1 == f1.max()]
    return float(best[len(best) // 2]) if f1.any() else DEFAULT_CONFIDENCE


def precision_curve(hits: Flags, objects: int) -> list[float]:
    """The best precision, in percent, at or beyond a recall of 0, 1, ... 100 percent."""
    found = hits.cumsum()
    precision = np.append(100 * found / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    # Whole numbers, because 3/10 falls short of 3 × 0.1 in floating point.
    ranks = np.searchsorted(100 * found, np.arange(101) * objects)
    curve: list[float] = best_from_here[ranks].tolist()
    return curve
