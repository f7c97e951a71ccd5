"""Average precision, and the report that holds it."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from pydantic import BaseModel, Field

from lookonce_models.datasets import Dataset
from lookonce_models.evaluation.diagnosis import VERDICTS, diagnose
from lookonce_models.evaluation.matching import coco_hits, rank, voc_hits
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Flags

COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()


class Report(BaseModel):
    """A detector's scores on a data set, in percent. Classes with no object are left out."""

    images: int
    map: float
    ap: dict[str, float]
    errors: dict[str, float]
    coco: dict[str, float] | None = None
    # For each class, the precision at a recall of 0, 1, ... 100 percent.
    curves: dict[str, list[float]] = Field(exclude=True)


def score(dataset: Dataset, found: Sequence[Detections], *, coco: bool = False) -> Report:
    """Score one `Detections` for each sample, in the data set's own class ids."""
    labels, samples = dataset.labels, dataset.samples
    to_find = np.concatenate([sample.class_id[~sample.difficult] for sample in samples])
    counts = np.bincount(to_find, minlength=len(labels))

    curves, diagnoses, coco_aps = {}, [], []
    for class_id, ranked in enumerate(rank(samples, found, len(labels))):
        if not (count := int(counts[class_id])):
            continue
        curves[labels[class_id]] = precision_curve(voc_hits(ranked, class_id), count)
        if top := [detection for detection in ranked if detection.in_crowd < 0.5][:count]:
            diagnoses.append(diagnose(top, class_id, labels))
        if coco:
            hits = (coco_hits(ranked, class_id, iou) for iou in COCO_THRESHOLDS)
            coco_aps.append([fmean(precision_curve(each, count)) for each in hits])

    ap = {label: fmean(curve[::10]) for label, curve in curves.items()}
    report = Report(
        images=len(samples),
        map=round(fmean(ap.values() or [0]), 2),
        ap={label: round(value, 2) for label, value in ap.items()},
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


def precision_curve(hits: Flags, objects: int) -> list[float]:
    """The best precision, in percent, at or beyond a recall of 0, 1, ... 100 percent."""
    found = hits.cumsum()
    precision = np.append(100 * found / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    # Whole numbers, because 3/10 falls short of 3 × 0.1 in floating point.
    ranks = np.searchsorted(100 * found, np.arange(101) * objects)
    curve: list[float] = best_from_here[ranks].tolist()
    return curve
