"""A batch of YOLOv1 output, and its objects, in the form that the losses need."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

# In the place of a class: a row that only pads the batch, and a region where nothing is learnt.
PADDING, IGNORED = -1, -2


@dataclass(frozen=True)
class Predictors:
    """The P = S·S·B predictors of each of N images, ordered by row, column and box."""

    side: int
    cell: Tensor  # [P, 2]: column, row
    offset: Tensor  # [N, P, 2], in cells
    root_size: Tensor  # [N, P, 2]
    confidence: Tensor  # [N, P]
    classes: Tensor  # [N, P, C], the same for a cell's B predictors

    @classmethod
    def of(cls, grid: Tensor, boxes: int) -> Self:
        count, side = grid.shape[:2]
        fields = grid[..., : 5 * boxes].reshape(count, -1, 5)
        classes = grid[..., 5 * boxes :].flatten(1, 2).repeat_interleave(boxes, dim=1)
        index = torch.arange(side * side * boxes, device=grid.device) // boxes
        cell = torch.stack([index % side, index // side], dim=1)
        return cls(side, cell, fields[..., :2], fields[..., 2:4], fields[..., 4], classes)

    @property
    def xyxy(self) -> Tensor:
        """[N, P, 4], in fractions of the image."""
        centre, half = (self.cell + self.offset) / self.side, self.root_size**2 / 2
        return torch.cat([centre - half, centre + half], dim=-1)

    def steps_to(self, xyxy: Tensor) -> Tensor:
        """How many cells lie between [N, M, 4] boxes' own cells and each predictor: [N, M, P]."""
        home = (centre_of(xyxy) * self.side).long().clamp(max=self.side - 1)
        return (home[:, :, None] - self.cell).abs().amax(dim=-1)


def centre_of(xyxy: Tensor) -> Tensor:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def size_of(xyxy: Tensor) -> Tensor:
    return xyxy[..., 2:] - xyxy[..., :2]


def shared_area(first: Tensor, second: Tensor) -> Tensor:
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    return (low[..., 2:] - high[..., :2]).clamp(min=0).prod(dim=-1)


def overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of boxes that broadcast against each other."""
    low, high = torch.minimum(first, second), torch.maximum(first, second)
    shared = shared_area(first, second)
    hull = (high[..., 2:] - low[..., :2]).prod(dim=-1) + 1e-9
    union = size_of(first).prod(dim=-1) + size_of(second).prod(dim=-1) - shared + 1e-9
    iou = shared / union
    return iou, iou - (hull - union) / hull
