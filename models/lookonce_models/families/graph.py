"""What a family can see of another tool's file, to recognise it by."""

from collections.abc import Mapping
from dataclasses import dataclass

from lookonce_models.utils.arrays import Tensors

STRIDES = (8, 16, 32)


@dataclass(frozen=True)
class Graph:
    """Another tool's file, as its metadata and outputs show it.

    `outputs` are by name, for a black image of width × height, without the batch axis.
    """

    metadata: Mapping[str, str]
    width: int
    height: int
    outputs: Tensors

    @property
    def shape(self) -> tuple[int, int]:
        """The output's rows and columns, or zeros unless there is just one, of two axes."""
        match [each.shape for each in self.outputs.values()]:
            case [(rows, columns)]:
                return rows, columns
        return 0, 0

    @property
    def cell_counts(self) -> set[int]:
        """How many cells the usual sets of YOLO grids have at this size."""
        return {
            sum((self.width // stride) * (self.height // stride) for stride in strides)
            for strides in (STRIDES, (*STRIDES, 64), (4, *STRIDES), STRIDES[1:])
        }
