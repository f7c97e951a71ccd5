"""Compute a YOLO's boxes only at the cells that are asked for, which are those whose score passes.

A tower is the chain of convolutions that makes one grid's boxes of a feature map.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from onnxruntime import InferenceSession

from lookonce_models.backends.backend import Backend
from lookonce_models.utils.arrays import Floats, Ints, Tensor, Tensors

# Cells are numbered row by row. This one stands for all the padding, whose values are zero.
OUTSIDE = -1
# How many cells' patches are gathered at once. A low threshold lets every cell pass.
CHUNK = 512


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution of side × side and its activation, from [n, side² × C] `patches` to [n, C']."""

    session: InferenceSession
    side: int
    channels: int

    def neighbours(self, cells: Ints, rows: int, columns: int) -> Ints:
        """[n, side, side]: the cells that it reads for each."""
        reach = np.arange(self.side) - self.side // 2
        row, column = np.divmod(cells[:, None, None], columns)
        row, column = row + reach[:, None], column + reach
        is_inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        return np.where(is_inside, row * columns + column, OUTSIDE)

    def run(self, values: Floats, taps: Ints) -> Floats:
        """Each row of `taps` lists the rows of `values` that make up a patch."""
        results = np.empty((len(taps), self.channels), np.float32)
        for start in range(0, len(taps), CHUNK):
            patches = values[taps[start : start + CHUNK]].reshape(-1, taps[0].size * len(values.T))
            [results[start : start + CHUNK]] = self.session.run(None, {"patches": patches})
        return results


Tower = tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class LazyMap:
    """Stands for a tower's [H, W, C] result, and computes what `[rows, columns]` picks from it."""

    features: Floats
    tower: Tower

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.features.shape[:2], self.tower[-1].channels

    def __getitem__(self, cells: tuple[Ints, Ints]) -> Floats:
        return self._after(self.tower, np.ravel_multi_index(cells, self.shape[:2]))

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Floats:
        return self._after(self.tower, np.arange(self.features[..., 0].size)).reshape(self.shape)

    def _after(self, layers: Tower, cells: Ints) -> Floats:
        """[n, C]: the last layer's values at these cells. No layer computes a cell twice."""
        rows, columns, channels = self.features.shape
        if not layers:
            values = self.features.reshape(-1, channels)[cells]
        elif not len(cells):
            return np.empty((0, layers[-1].channels), np.float32)
        elif layers[-1].side == 1:
            values = layers[-1].run(self._after(layers[:-1], cells), np.arange(len(cells)))
        else:
            neighbours = layers[-1].neighbours(cells, rows, columns)
            needed, taps = np.unique(neighbours, return_inverse=True)
            values = layers[-1].run(self._after(layers[:-1], needed), taps.reshape(len(cells), -1))
        values[cells == OUTSIDE] = 0
        return values


class WithTowers(Backend):
    """Completes a backend whose graph returns some towers' features in place of their results."""

    def __init__(self, backend: Backend, towers: Mapping[str, Tower]) -> None:
        self._backend, self._towers = backend, towers
        self.provider, self.device = backend.provider, backend.device
        self.concurrency, self.max_batch = backend.concurrency, backend.max_batch
        self.has_free_shape, self.fast_shapes = backend.has_free_shape, backend.fast_shapes

    def run(self, inputs: Sequence[Tensors], *, alone: bool = False) -> list[Tensors]:
        return [completed(each, self._towers) for each in self._backend.run(inputs, alone=alone)]

    def warm(self, example: Tensors) -> None:
        self._backend.warm(example)


def completed(outputs: Tensors, towers: Mapping[str, Tower]) -> Tensors:
    return {
        name: cast(Tensor, LazyMap(each, towers[name])) if name in towers else each
        for name, each in outputs.items()
    }
