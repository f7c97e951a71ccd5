"""The one type that holds what was found in an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lookonce_models.postprocess import boxes
from lookonce_models.utils.arrays import Flags, Floats, Ints


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """Parallel arrays: `xyxy` is [n, 4], `confidence` and `class_id` are [n]."""

    xyxy: Floats
    confidence: Floats
    class_id: Ints

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: Ints | Flags | slice) -> Self:
        return type(self)(self.xyxy[rows], self.confidence[rows], self.class_id[rows])

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """All the parts' detections, in their order."""
        if len(parts) == 1:
            return parts[0]
        columns = zip(*((each.xyxy, each.confidence, each.class_id) for each in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def placed_in(self, window: tuple[float, float, float, float]) -> Self:
        """Turn boxes in fractions of `window`, which is xyxy, into the window's own units."""
        left, top, right, bottom = window
        xyxy = self.xyxy * boxes.corner(right - left, bottom - top) + boxes.corner(left, top)
        return type(self)(xyxy, self.confidence, self.class_id)

    def clipped_to(self, width: int, height: int) -> Self:
        """Cut the boxes at the image's edges, and drop any outside it."""
        clipped = type(self)(boxes.clip(self.xyxy, width, height), self.confidence, self.class_id)
        visible = [x1 < x2 and y1 < y2 for x1, y1, x2, y2 in clipped.xyxy.tolist()]
        return clipped if all(visible) else clipped[np.array(visible)]
