"""The numbers of a Darknet network, in the order in which its layers take them."""

import math
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lookonce_models.errors import ModelError
from lookonce_models.utils.arrays import Floats

VERSION_BYTES = 12
# Real versions are small; 1001 and the like mark transposed layers.
MAX_VERSION = 10_000
MAX_STAND_INS = 2**26
IMPOSTORS = {
    b"<": "a web page",
    b"version https://git-lfs": "a Git LFS pointer",
    b"PK": "a zip archive or a PyTorch checkpoint",
}


class Weights:
    def __init__(self, values: Floats, name: str, *, transposed: bool = False) -> None:
        self._values, self._name, self.transposed = values, name, transposed
        self._taken = 0

    @classmethod
    def open(cls, path: Path) -> Self:
        with path.open("rb") as file:
            start = file.read(256)
        for mark, what in IMPOSTORS.items():
            if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(mark):
                raise ModelError(f"{path} is {what}, not Darknet weights; download it again")
        size = path.stat().st_size
        if size < 2 * VERSION_BYTES or size % 4:
            raise ModelError(f"{path} is cut short or no weights file: it has {size:,} bytes")
        major, minor, _ = np.frombuffer(start, "<u4", 3).tolist()
        if max(major, minor) > MAX_VERSION:
            raise ModelError(f"{path} does not begin with a Darknet header")
        seen_bytes = 8 if major * 10 + minor >= 2 and max(major, minor) < 1000 else 4
        values = np.memmap(path, "<f4", "r", offset=VERSION_BYTES + seen_bytes)
        return cls(values, str(path), transposed=max(major, minor) > 1000)

    def __len__(self) -> int:
        return len(self._values)

    def take(self, *shape: int) -> Tensor:
        """The next weights, in this shape.

        Past the end it gives stand-ins, so that `check_used_up` can say how much is missing.
        """
        start, self._taken = self._taken, self._taken + math.prod(shape)
        if self._taken > len(self._values) + MAX_STAND_INS:
            raise self._mismatch("short", "at least ")
        if self._taken > len(self._values):
            return torch.ones(shape)
        values = np.array(self._values[start : self._taken])
        if not np.isfinite(values).all():
            raise ModelError(f"{self._name} holds values that are not finite")
        return torch.from_numpy(values).view(shape)

    def check_used_up(self) -> None:
        if self._taken != len(self._values):
            raise self._mismatch("short" if self._taken > len(self._values) else "long")

    def _mismatch(self, fault: str, bound: str = "") -> ModelError:
        return ModelError(
            f"{self._name} is too {fault} for the cfg: it holds {len(self._values):,} "
            f"weights, and the layers take {bound}{self._taken:,}"
        )
