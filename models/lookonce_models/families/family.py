"""What a family can see of a file, what it must say of its models, and its defaults."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

from lookonce_client.results import Cell
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families.selection import Selection
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Input, fit
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensor, Tensors

STRIDES = (8, 16, 32)
# No network's boxes are all within so many pixels of the corner, unless they are really fractions.
LARGEST_FRACTION = 4
RT_DETR = re.compile(r"(ultralytics )?rt-?detr", re.IGNORECASE)


def are_fractions(boxes: Tensor) -> bool:
    return bool(0 < boxes.max(initial=0) <= LARGEST_FRACTION)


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
