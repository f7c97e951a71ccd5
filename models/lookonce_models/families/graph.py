"""What a family can see of another tool's file, to recognise it by."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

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
