"""Have a teacher model label what nobody has: background photos, and the classes to keep."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lookonce_exporter.checkpoints import Checkpoint
from lookonce_models import embedded
from lookonce_models.datasets import Dataset, Sample
from lookonce_models.detector import Detector
from lookonce_models.errors import ModelError, NeedsHintError, OptionError
from lookonce_models.evaluation.runner import OPTIONS, detect_all
from lookonce_models.labels import index_of
from lookonce_models.pipeline import Pipeline
from lookonce_models.postprocess.boxes import pairwise_iou
from lookonce_models.utils.arrays import Flags, Floats
from lookonce_models.utils.progress import progress
from lookonce_trainer.recipe import Recipe
from lookonce_trainer.torch_backend import TorchBackend

# From this share of the confidence that makes a label, the teacher counts as unsure.
UNSURE_SHARE = 0.3
SAME_OBJECT_IOU = 0.5

log = logging.getLogger("lookonce")


def ask_teacher(photos: Dataset, recipe: Recipe, device: str) -> Floats:
    """What the teacher sees, as [n, 7]: the photo's index, xyxy, confidence and class."""
    rows = [np.empty((0, 7), np.float32)]
    if not photos.samples:
        return rows[0]
    teacher = _load_teacher(recipe, device)
    name = teacher.card.name
    unknown = [each for each in photos.labels if index_of(each, teacher.card.labels) is None]
    if len(unknown) == len(photos.labels) and recipe.teacher:
        raise OptionError(f"the teacher {name} knows none of {', '.join(unknown[:20])}")
    if unknown:
        log.info("The background is taken to hold no %s", ", ".join(unknown[:20]))
    if len(unknown) < len(photos.labels):
        log.info("Labelling %d images with %s", len(photos.samples), name)
        unsure = {"confidence": UNSURE_SHARE * recipe.teacher_confidence}
        options = OPTIONS.model_copy(update=unsure)
        answers = progress(detect_all(photos, teacher, options), len(photos.samples), "image")
        for index, found in enumerate(answers):
            columns = np.full(len(found), index), found.xyxy, found.confidence, found.class_id
            rows.append(np.column_stack(columns).astype(np.float32))
    return np.concatenate(rows)


def checksum_of(photos: Sequence[Sample]) -> int:
    """Changes with the photos and their order, but not when they are moved."""
    sizes = [(each.width, each.height, each.path.stat().st_size) for each in photos]
    return zlib.crc32(np.array(sizes, "<i8").tobytes())


def without_classes(answers: Floats, class_ids: Sequence[int], first_image: int) -> Floats:
    """Leave out these classes from that image on, because people have labelled them there."""
    is_labelled = (answers[:, 0] >= first_image) & np.isin(answers[:, 6], class_ids)
    others: Floats = answers[~is_labelled]
    return others


def with_answers(samples: Sequence[Sample], answers: Floats, sure: float) -> list[Sample]:
    """Add the teacher's boxes: as objects if they are `sure`, and else as regions to ignore."""
    by_image = np.split(answers, np.searchsorted(answers[:, 0], np.arange(1, len(samples))))
    return [_with_boxes(*each, sure) for each in zip(samples, by_image, strict=False)]


def _with_boxes(sample: Sample, answers: Floats, sure: float) -> Sample:
    # An object that is labelled already keeps its label.
    answers = answers[_are_other_objects(answers, sample.xyxy)]
    objects = answers[answers[:, 5] >= sure]
    unsure = answers[_are_other_objects(answers, objects[:, 1:5])]
    return replace(
        sample,
        xyxy=np.concatenate([sample.xyxy, objects[:, 1:5]]),
        class_id=np.concatenate([sample.class_id, objects[:, 6].astype(np.intp)]),
        difficult=np.concatenate([sample.difficult, np.zeros(len(objects), bool)]),
        ignored=(*sample.ignored, *((int(row[6]), row[1:5]) for row in unsure)),
    )


def _are_other_objects(answers: Floats, xyxy: Floats) -> Flags:
    return np.asarray((pairwise_iou(answers[:, 1:5], xyxy) < SAME_OBJECT_IOU).all(axis=1))


def _load_teacher(recipe: Recipe, device: str) -> Pipeline:
    source = recipe.teacher or (recipe.start if recipe.starts_from_model else embedded.NAME)
    if source == embedded.NAME or (recipe.teacher and Path(source).suffix != ".safetensors"):
        try:
            return Detector(source, device="cpu" if device == "cpu" else "auto").pipeline
        except NeedsHintError as error:
            # The flags that it advises are `serve`'s. This command's `--labels` means otherwise.
            raise ModelError(f"{error.fault}, so it cannot be a --teacher") from None
    checkpoint = Checkpoint.load(source)
    return Pipeline(checkpoint.card, TorchBackend(checkpoint.network().to(device), device))
