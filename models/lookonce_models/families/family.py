"""What a family must say of its models, and what it may leave as most families have it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import ClassVar

from lookonce_client.results import Cell
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families.graph import Graph
from lookonce_models.families.selection import Selection
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Input, fit
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensor, Tensors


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

    @abstractmethod
    def count_classes(self, outputs: Tensors, card: Card) -> int | None:
        """How many classes the outputs score, or None if their shapes do not tell."""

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
