"""An image's way to its detections. The detector, the batcher and evaluation all take it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from lookonce_client.images import ImageLike
from lookonce_client.options import Options
from lookonce_models.backends.backend import Backend
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families import family_of
from lookonce_models.families.family import Selection
from lookonce_models.findings import Findings
from lookonce_models.imaging import focusing, tiling
from lookonce_models.imaging.decoding import OpenedImage, open_any
from lookonce_models.imaging.fitting import Input
from lookonce_models.imaging.formats import MAX_PIXELS
from lookonce_models.imaging.tiling import Window
from lookonce_models.labels import by_label, class_ids
from lookonce_models.postprocess.detections import Detections
from lookonce_models.postprocess.merging import merge_tiles
from lookonce_models.postprocess.nms import suppress
from lookonce_models.postprocess.thresholds import Thresholds
from lookonce_models.utils.arrays import Tensors
from lookonce_models.utils.parallel import in_groups

# How far rounding, in fp16 or int8, may take a score past 0 or 1.
SCORE_SLACK = 0.02
# A model is at its limit once this share of its boxes show objects, each this confident.
NEARLY_FULL, SURE = 0.8, 0.25
# A model with fewer boxes was exported to give only its best, and is always full.
MIN_BOX_LIMIT = 20


class Stopwatch:
    """Times the stages that one image goes through."""

    def __init__(self) -> None:
        self._last = perf_counter()
        self._seconds = {"decode": 0.0, "queue": 0.0, "inference": 0.0, "postprocess": 0.0}

    def lap(self, stage: str) -> None:
        """Add the time since the previous lap to `stage`."""
        now = perf_counter()
        self._seconds[stage] += now - self._last
        self._last = now

    def milliseconds(self) -> dict[str, float]:
        stages = self._seconds | {"total": sum(self._seconds.values())}
        return {stage: round(1000 * seconds, 2) for stage, seconds in stages.items()}


@dataclass(slots=True, eq=False)
class Task:
    """One image in the pipeline. Each stage fills in what the next one needs."""

    options: Options
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    size: tuple[int, int] = (0, 0)
    inputs: Sequence[Input] = ()
    # With tiles, the part of the image that each input was made of. The first is all of it.
    tiles: Sequence[Window] = ()
    outputs: Sequence[Tensors] = ()
    batch_size: int = 1


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The stages for one model: `open`, `preprocess`, `infer`, then `detections` or `findings`."""

    card: Card
    backend: Backend
    # Which device it is on and why, in words.
    choice: str = ""
    max_pixels: int = MAX_PIXELS
    # Stands for this loading of the model, and keeps none of its memory alive.
    identity: object = field(default_factory=object)

    def run(self, image: ImageLike, options: Options, *, alone: bool = False) -> Task:
        """Take one image through the first three stages, on this thread."""
        [task] = self.infer([self.prepare(image, options)], alone=alone)
        return task

    def prepare(self, image: ImageLike, options: Options) -> Task:
        """The first two stages."""
        task = Task(options)
        self.preprocess(task, self.open(image, options))
        return task

    def open(self, image: ImageLike, options: Options) -> OpenedImage:
        """Read the image's header, and check it against the limits."""
        return open_any(image, focusing.detail_for(options, self.card), self.max_pixels)

    def preprocess(self, task: Task, opened: OpenedImage) -> None:
        """Decode the image, and make the network's inputs of it."""
        image, feed = opened.decode(), family_of(self.card).feed
        task.size = image.width, image.height
        whole: Window = 0.0, 0.0, float(image.width), float(image.height)
        if focus := task.options.focus:
            image, whole = focusing.part_of(image, focus, self.card)
        task.inputs = feed(image, self.card)
        if (layout := focusing.layout_of(task.options, image, self.card)) != (1, 1):
            parts = [(each, whole) for each in task.inputs]
            for tile, window in tiling.cut(image, layout):
                in_whole = tiling.moved(window, image, whole)
                parts += [
                    (tiling.placed(each, tile, window), in_whole) for each in feed(tile, self.card)
                ]
            task.inputs, task.tiles = zip(*parts, strict=True)
        if focus:
            task.inputs = [tiling.placed(each, image, whole) for each in task.inputs]
        task.stopwatch.lap("decode")

    def infer(self, tasks: Sequence[Task], *, alone: bool = False) -> Sequence[Task]:
        """Run the network on every input of these images, in as few batches as it allows."""
        for task in tasks:
            task.stopwatch.lap("queue")
        # A batch holds one shape: padding to a neighbour's would change an image's answer.
        by_shape = defaultdict(list)
        for each in (each for task in tasks for each in task.inputs):
            by_shape[tuple(tensor.shape for tensor in each.tensors.values())].append(each)
        outputs: dict[Input, Tensors] = {}
        for inputs in by_shape.values():
            for batch in in_groups(inputs, self.backend.max_batch):
                rows = self.backend.run([each.tensors for each in batch], alone=alone)
                outputs.update(zip(batch, rows, strict=True))
        for task in tasks:
            task.outputs, task.batch_size = [outputs[each] for each in task.inputs], len(tasks)
            task.stopwatch.lap("inference")
        return tasks

    def detections(self, task: Task, *, every_class: bool = False) -> Detections:
        """Decode the outputs into the image's pixels, and apply NMS.

        With `every_class`, a box counts for each class that scores enough, in any family.
        """
        card, options, family = self.card, task.options, family_of(self.card)
        thresholds = Thresholds(options.confidence, by_label(options.class_confidence, card.labels))
        selection = Selection(
            thresholds.lowest, class_ids(options.classes, card.labels), every_class
        )
        try:
            parts = [
                family.decode(outputs, card, selection).placed_in(each.window)
                for each, outputs in zip(task.inputs, task.outputs, strict=True)
            ]
            check_scores(candidates := Detections.merge(parts))
        except ModelError as error:
            raise ModelError(f"{card.name} {error}") from None
        if thresholds.by_label:
            parts = [self._sure_enough(each, thresholds) for each in parts]
            candidates = Detections.merge(parts)
        if task.tiles:
            iou = options.iou if family.needs_nms else 1
            parts = [suppress(each, iou, options.max_detections) for each in parts]
            candidates = self._sure_enough(merge_tiles(parts, task.tiles), thresholds)
        # Inputs may overlap, and then find one object twice.
        iou = options.iou if family.needs_nms or len(task.inputs) > 1 else 1
        iou_across = options.iou if options.agnostic_nms else 1
        # Clipping comes after NMS, as in Darknet: it makes boxes at the edge overlap more.
        return suppress(candidates, iou, options.max_detections, iou_across).clipped_to(*task.size)

    def _sure_enough(self, found: Detections, thresholds: Thresholds) -> Detections:
        return found[found.confidence >= thresholds.of(self.card.labels)[found.class_id]]

    def findings(self, task: Task) -> Findings:
        """The detections with their labels, and all else that a reply tells."""
        task.stopwatch.lap("queue")
        card, found = self.card, self.detections(task)
        labels = np.array([card.labels[each] for each in found.class_id.tolist()], object)
        found = replace(found, data={**found.data, "label": labels})
        grid = family_of(card).cells(task.outputs[0], card) if task.options.grid else None
        limit = self._limit_reached(task, len(found))
        task.stopwatch.lap("postprocess")
        timing = task.stopwatch.milliseconds()
        return Findings(
            found, task.size, card.name, self.identity, task.batch_size, timing, grid, limit
        )

    def _limit_reached(self, task: Task, count: int) -> int | None:
        """The model's limit on boxes, if the picture, or else one of its tiles, nearly fills it."""
        card, family = self.card, family_of(self.card)
        limit = family.box_limit(task.outputs[0], card)
        # Other classes take up boxes too. Most answers are far too short to need that look.
        if not limit or limit < MIN_BOX_LIMIT or count < limit / 4:
            return None
        iou = task.options.iou if family.needs_nms else 1
        tiles = task.outputs[1:] if task.tiles else task.outputs
        found = (suppress(family.decode(each, card, Selection(SURE)), iou, limit) for each in tiles)
        return limit if any(len(each) >= NEARLY_FULL * limit for each in found) else None


def check_scores(found: Detections) -> None:
    """Raise, unless every score is from 0 to 1. The message follows the model's name."""
    if (outside := abs(found.confidence - 0.5) > 0.5 + SCORE_SLACK).any():
        raise ModelError(
            f"returns a score of {found.confidence[outside][0]:.3g}; expected 0 to 1. "
            "Export it with its last sigmoid"
        )
