"""What a family sees of a file, what it must say of its models, and how it picks their boxes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from lookonce_client.results import Cell
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Input, fit
from lookonce_models.postprocess import boxes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensor, Tensors

STRIDES = (8, 16, 32)
# No network's boxes are all within so many pixels of the corner, unless they are really fractions.
MAX_FRACTION = 4
RT_DETR = re.compile(r"(ultralytics )?rt-?detr", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of a box's classes make it a candidate."""

    confidence: float
    # Empty means all.
    class_ids: Sequence[int] = ()
    # Whether each class that scores enough counts, or only the best of `class_ids`.
    every_class: bool = False

    def from_scores(self, xywh: Floats, scores: Floats, card: Card) -> Detections:
        """Select from [n, 4] centres and sizes in the input's pixels, and [n, C] scores."""
        return self.from_fractions(xywh / boxes.corner(card.width, card.height), scores)

    def from_fractions(self, xywh: Floats, scores: Floats) -> Detections:
        """Select from [n, 4] centres and sizes in fractions of the input, and [n, C] scores."""
        class_ids = np.arange(scores.shape[1])
        if self.class_ids:
            class_ids = np.unique(self.class_ids)
            scores = scores[:, class_ids]
        if self.every_class:
            box, column = np.nonzero(scores >= self.confidence)
        else:
            [box] = np.nonzero(scores.max(axis=1) >= self.confidence)
            column = scores[box].argmax(axis=1)
        xyxy = boxes.from_centres(xywh[:, :2], xywh[:, 2:])
        return Detections(xyxy[box], scores[box, column], class_ids[column])

    def from_ids(self, xyxy: Tensor, scores: Floats, ids: Tensor, card: Card) -> Detections:
        """Select from [n, 4] boxes in fractions of the input, with one score and class each."""
        # Some tools pad with -1.
        keep = (scores >= self.confidence) & (ids != -1)
        if (ids[keep] % 1).any():
            raise ModelError("returns no class id, but a number that is not whole")
        if (highest := ids[keep].max(initial=0)) >= len(card.labels):
            raise ModelError(f"returns class {highest:.0f}, but has {len(card.labels)} labels")
        return self.of_classes(Detections(xyxy[keep], scores[keep], ids[keep].astype(np.intp)))

    def of_classes(self, found: Detections) -> Detections:
        """Select from boxes that have one class each, and score enough."""
        return found[np.isin(found.class_id, self.class_ids)] if self.class_ids else found


def are_fractions(boxes: Tensor) -> bool:
    return bool(0 < boxes.max(initial=0) <= MAX_FRACTION)


@dataclass(frozen=True)
class Graph:
    """Another tool's file, as its metadata and outputs show it.

    `outputs` are by name, for a black image of width × height, without the batch axis.
    `fixed_inputs` are the shapes of the inputs after the image, where the file fixes them.
    """

    metadata: Mapping[str, str]
    width: int
    height: int
    outputs: Tensors
    fixed_inputs: Mapping[str, tuple[int, ...]]

    @property
    def shape(self) -> tuple[int, int]:
        """The output's rows and columns, or zeros unless there is just one, of two axes."""
        match [each.shape for each in self.outputs.values()]:
            case [(rows, columns)]:
                return rows, columns
        return 0, 0

    @property
    def has_fractions(self) -> bool:
        """Whether the one output's rows start with boxes in fractions of the input."""
        return any(self.shape) and all(are_fractions(each[:, :4]) for each in self.outputs.values())

    @property
    def says_rt_detr(self) -> bool:
        return any(RT_DETR.match(self.metadata.get(key, "")) for key in ("head", "description"))

    @property
    def cell_counts(self) -> set[int]:
        """How many cells the usual sets of YOLO grids have at this size."""
        return {
            sum((self.width // stride) * (self.height // stride) for stride in strides)
            for strides in (STRIDES, (*STRIDES, 64), (4, *STRIDES), STRIDES[1:])
        }


class Evidence(IntEnum):
    """How sure a family is that a file is its own. The surest gets it, or `--family` decides.

    With `AGAINST`, the family could not read the file even if `--family` said so.
    """

    AGAINST, NONE, SHAPE, METADATA = range(-1, 3)


class Family(ABC):
    """Models that are fed and decoded alike. No tensor here has a batch axis."""

    # The card's `head`.
    name: ClassVar[str]
    # The values of `--family` that can mean it.
    hints: ClassVar[tuple[str, ...]] = ()
    # How another tool's file takes its pixels: fields of `Card` that differ from Ultralytics' way.
    card_fields: ClassVar[Mapping[str, object]] = {}
    # The outputs that it reads, if it knows them by name.
    outputs: ClassVar[tuple[str, ...]] = ()
    # The key of the metadata in which its files name their classes.
    names_key: ClassVar[str] = "names"
    # A network that gives each object one box needs none, and its overlapping boxes are all real.
    needs_nms: ClassVar[bool] = True
    # The family that reads its graphs once they are cut at the head, if they can be.
    cut_head: ClassVar[str | None] = None

    def recognise(self, graph: Graph) -> Evidence:
        """Whether another tool's file is of this family. Our own files say so on their card."""
        return Evidence.NONE

    def describe(self, graph: Graph, names: Sequence[str]) -> Mapping[str, object]:
        """Fields of `Card` that differ between its files. `names` are the labels known so far."""
        return {}

    def count_classes(self, outputs: Tensors, card: Card) -> int | None:
        """How many classes the outputs score, or None if their shapes do not tell."""
        return None

    def feed(self, image: DecodedImage, card: Card) -> list[Input]:
        """The inputs that an image becomes. Their detections are merged."""
        return [fit(image, card)]

    @abstractmethod
    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        """One input's candidates, with xyxy in fractions of that input."""

    def box_limit(self, outputs: Tensors, card: Card) -> int | None:
        """The most objects that one input can show, where a crowd may have more."""
        return None

    def cells(self, outputs: Tensors, card: Card) -> list[list[Cell]] | None:
        """The reply's `grid`, for a family that has one."""
        return None


def only_output(outputs: Tensors) -> Tensor:
    """The tensor of a graph that has one output."""
    tensor, *others = outputs.values()
    if others or tensor.ndim not in (2, 3):
        shapes = ", ".join(str(list(each.shape)) for each in outputs.values())
        raise ModelError(
            f"returns {shapes} for an image; "
            "export it with its grids decoded into one tensor, and without NMS"
        )
    return tensor
