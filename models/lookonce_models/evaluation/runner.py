"""Detect in every image of a data set, by the steps that serving takes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lookonce_client.options import Options
from lookonce_client.parallel import in_order
from lookonce_models.datasets import Dataset, Sample
from lookonce_models.datasets.sample import naming
from lookonce_models.detector import Detector
from lookonce_models.errors import DatasetError
from lookonce_models.evaluation.scores import Report, count_false_alarms, score, too_few_images
from lookonce_models.labels import index_of
from lookonce_models.pipeline import Pipeline, Task
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.progress import progress

# Average precision sweeps the threshold, so it needs the low-confidence detections too.
OPTIONS = Options(confidence=0.001, max_detections=100)
MAX_WITH_TILES = 1000

log = logging.getLogger("lookonce")


def detect_all(
    dataset: Dataset, pipeline: Pipeline, options: Options = OPTIONS
) -> Iterator[Detections]:
    """Each sample's detections, in the data set's class ids. A box counts for every class."""
    reader = Reader(dataset.labels, pipeline)

    def detect(sample: Sample) -> Detections:
        return reader.detections(reader.run(sample, options), options, every_class=True)

    return in_order(detect, dataset.samples, pipeline.backend.concurrency)


class Reader:
    """Runs a model on samples, and reads its outputs as a data set's classes, matched by name."""

    def __init__(self, labels: tuple[str, ...], pipeline: Pipeline) -> None:
        own = pipeline.card.labels
        matches = [index_of(label, labels) for label in own]
        self._shared = [each for each, match in zip(own, matches, strict=True) if match is not None]
        if not self._shared:
            raise DatasetError(
                f"the data set's classes ({', '.join(labels[:20])}) "
                f"include none of the model's ({', '.join(own[:20])})"
            )
        self._pipeline, self._class_ids = pipeline, np.array([match or 0 for match in matches])

    def run(self, sample: Sample, options: Options) -> Task:
        with naming(sample.path):
            return self._pipeline.run(sample.path, options)

    def detections(self, task: Task, options: Options, *, every_class: bool) -> Detections:
        task = replace(task, options=options.model_copy(update={"classes": self._shared}))
        found = self._pipeline.detections(task, every_class=every_class)
        return replace(found, class_id=self._class_ids[found.class_id])


def evaluate(
    detector: Detector,
    dataset: Dataset,
    empty: Sequence[Sample] = (),
    *,
    coco: bool = False,
    tiles: str = "",
    agnostic_nms: bool = False,
) -> Report:
    """Score a detector on a data set. `coco` adds COCO-style AP.

    False alarms are counted on the set's images that have no object, and on the `empty` ones.
    """
    if unknown := [each for each in dataset.labels if index_of(each, detector.card.labels) is None]:
        log.warning("The model lacks these classes, which score 0: %s", ", ".join(unknown))
    if warning := too_few_images(dataset):
        log.warning("%s", warning)
    served = Options(tiles=tiles, agnostic_nms=agnostic_nms)
    most = MAX_WITH_TILES if tiles else OPTIONS.max_detections  # Such images hold more objects.
    swept = served.model_copy(update={"confidence": OPTIONS.confidence, "max_detections": most})
    reader, samples = Reader(dataset.labels, detector.pipeline), [*dataset.samples, *empty]

    def detect(sample: Sample) -> tuple[Detections, Detections | None]:
        """Those to score; and, if it has no object, those that a user would be given."""
        task, has_objects = reader.run(sample, served), len(sample.xyxy) or sample.ignored
        alarms = None if has_objects else reader.detections(task, served, every_class=False)
        return reader.detections(task, swept, every_class=True), alarms

    answers = in_order(detect, samples, detector.backend.concurrency)
    found, alarms = zip(*progress(answers, len(samples), "image"), strict=True)
    report = score(dataset, found[: len(dataset.samples)], coco=coco)
    if of_empty := [each for each in alarms if each is not None]:
        report.empty_images, report.false_alarms = len(of_empty), count_false_alarms(of_empty)
    return report
