"""Measure a loaded model's speed, and how much of the original's accuracy it keeps."""

import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from time import process_time

import numpy as np

from lookonce_client.options import Options
from lookonce_client.parallel import in_order
from lookonce_exporter.graph.calibration import spread
from lookonce_models.datasets import Dataset, Sample
from lookonce_models.datasets.sample import Entry, make_sample, naming
from lookonce_models.errors import DatasetError
from lookonce_models.evaluation.runner import Reader, detect_all
from lookonce_models.evaluation.scores import score
from lookonce_models.pipeline import Pipeline, Task
from lookonce_models.postprocess.nms import suppress
from lookonce_models.utils.arrays import Floats

TIMED_PHOTOS, TIMED_RUNS = 6, 4
# Without labels, the original's sure boxes are the objects. Its doubtful ones count neither way.
# With these, YOLO26n lost 0.7, 1.7 and 3.7 at three sizes, where it really lost -0.7, 1.1 and 3.3.
SURE, DOUBTFUL = 0.6, 0.05
# With fewer, one lost object is five points or more.
MIN_OBJECTS = 20


def milliseconds(pipeline: Pipeline, photos: Sequence[Path]) -> float:
    """What a photo's network and boxes take on one core. A box's last layers may run with it."""

    def answer(task: Task) -> None:
        pipeline.detections(*pipeline.infer([task]))

    times = []
    for photo in spread(photos, TIMED_PHOTOS):
        with naming(photo):
            task = pipeline.prepare(photo, Options())
        # By CPU time, so that a machine whose load changes favours no form.
        runs = timeit.repeat(partial(answer, task), timer=process_time, number=1, repeat=TIMED_RUNS)
        times.append(min(runs))
    return 1000 * fmean(times)


def unscored(photos: Sequence[Path], dataset: Dataset | None) -> list[Path]:
    """The photos that are not in the data set. A score on those that set int8's ranges flatters."""
    scored = {sample.path.resolve() for sample in dataset.samples} if dataset else set()
    if others := [photo for photo in photos if photo.resolve() not in scored]:
        return others
    raise DatasetError("the photos to calibrate on are all images that --data scores; give others")


def mean_ap(pipeline: Pipeline, dataset: Dataset) -> float:
    return score(dataset, list(detect_all(dataset, pipeline))).map


def scores(pipeline: Pipeline, dataset: Dataset) -> Floats:
    """The scores of the boxes that a user could be given in these images, from the highest."""
    reader, options = Reader(dataset.labels, pipeline), Options(confidence=DOUBTFUL)
    run = partial(reader.run, options=options)
    tasks = in_order(run, dataset.samples, pipeline.backend.concurrency)
    return -np.sort(-np.concatenate([pipeline.detections(each).confidence for each in tasks]))


def labelled_by(pipeline: Pipeline, photos: Sequence[Path]) -> Dataset:
    """The photos, with what this model detects in them as their labels."""
    blank = Dataset(pipeline.card.labels, [make_sample(Entry(photo, [])) for photo in photos])
    options = Options(confidence=DOUBTFUL)
    # A model without NMS has faint copies of its boxes, which would take their matches.
    detections = (
        suppress(each, options.iou, len(each)) for each in detect_all(blank, pipeline, options)
    )
    samples = [
        Sample(
            each.path, each.width, each.height, found.xyxy, found.class_id, found.confidence < SURE
        )
        for each, found in zip(blank.samples, detections, strict=True)
    ]
    if (objects := sum(int((~each.difficult).sum()) for each in samples)) < MIN_OBJECTS:
        raise DatasetError(
            f"the model is sure of only {objects} objects in the {len(photos)} photos that check "
            f"it; give more photos with objects in them, for at least {MIN_OBJECTS}, or pass --data"
        )
    return Dataset(blank.labels, samples)


def weighted_ap(pipeline: Pipeline, dataset: Dataset) -> float:
    """AP in which each object counts alike: a class that was seen once must not decide."""
    curves = score(dataset, list(detect_all(dataset, pipeline))).curves
    objects = np.concatenate([each.class_id[~each.difficult] for each in dataset.samples])
    return fmean(fmean(curves[dataset.labels[class_id]]) for class_id in objects)
