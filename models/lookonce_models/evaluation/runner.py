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
from lookonce_models.pipeline import Pipeline
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.progress import progress

# Average precision sweeps the threshold, so it needs the low-confidence detections too.
OPTIONS = Options(confidence=0.001, max_detections=100)
MAX_WITH_TILES = 1000

log = logging.getLogger("lookonce")


def detect_all(
    dataset: Dataset, pipeline: Pipeline, options: Options = OPTIONS, *, every_class: bool = True
) -> Iterator[Detections]:
    """Each sample's detections, in the data set's class ids. Classes are matched by name."""
    card = pipeline.card
    matches = [index_of(label, dataset.labels) for label in card.labels]
    shared = [label for label, match in zip(card.labels, matches, strict=True) if match is not None]
    if not shared:
        raise DatasetError(
            f"the data set's classes ({', '.join(dataset.labels[:20])}) "
            f"include none of the model's ({', '.join(card.labels[:20])})"
        )
    options = options.model_copy(update={"classes": shared})
    class_ids = np.array([match or 0 for match in matches])

    def detect(sample: Sample) -> Detections:
        with naming(sample.path):
            task = pipeline.run(sample.path, options)
        found = pipeline.detections(task, every_class=every_class)
        return replace(found, class_id=class_ids[found.class_id])

    return in_order(detect, dataset.samples, pipeline.backend.concurrency)


def evaluate(
    detector: Detector,
    dataset: Dataset,
    empty: Sequence[Sample] = (),
    *,
    coco: bool = False,
    tiles: str = "",
) -> Report:
    """Score a detector on a data set. `coco` adds COCO-style AP.

    False alarms are counted on the set's images that have no object, and on the `empty` ones.
    """
    if unknown := [each for each in dataset.labels if index_of(each, detector.card.labels) is None]:
        log.warning("The model lacks these classes, which score 0: %s", ", ".join(unknown))
    if warning := too_few_images(dataset):
        log.warning("%s", warning)
    options = OPTIONS
    if tiles:  # Such images hold many more objects.
        options = OPTIONS.model_copy(update={"tiles": tiles, "max_detections": MAX_WITH_TILES})
    found = detect_all(dataset, detector.pipeline, options)
    report = score(dataset, list(progress(found, len(dataset.samples), "image")), coco=coco)

    own = (each for each in dataset.samples if not (len(each.xyxy) or each.ignored))
    if empty := [*own, *empty]:
        # The boxes that a user would be given, and not one for every class.
        found = detect_all(
            Dataset(dataset.labels, empty),
            detector.pipeline,
            Options(tiles=tiles),
            every_class=False,
        )
        report.empty_images = len(empty)
        report.false_alarms = count_false_alarms(list(progress(found, len(empty), "image")))
    return report
