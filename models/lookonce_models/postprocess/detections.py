"""The one type that holds what was found in an image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from lookonce_models.postprocess import boxes
from lookonce_models.utils.arrays import Flags, Floats, Ints, Tensor

NO_TRACK = -1


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    """Parallel arrays: `xyxy` is [n, 4], and the others are [n].

    Only what has been tracked has `track_id`. `data` holds any further arrays of n rows.
    """

    xyxy: Floats
    confidence: Floats
    class_id: Ints
    track_id: Ints | None = None
    data: Mapping[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: Ints | Flags | slice) -> Self:
        return type(self)(
            self.xyxy[rows],
            self.confidence[rows],
            self.class_id[rows],
            None if self.track_id is None else self.track_id[rows],
            self.data and {name: each[rows] for name, each in self.data.items()},
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """All the parts' detections, in their order. The parts must have the same arrays."""
        if len(parts) == 1:
            return parts[0]
        if len({(each.track_id is None, frozenset(each.data)) for each in parts}) > 1:
            raise ValueError("only detections with the same arrays can be merged")
        track_ids = [each.track_id for each in parts if each.track_id is not None]
        return cls(
            np.concatenate([each.xyxy for each in parts]),
            np.concatenate([each.confidence for each in parts]),
            np.concatenate([each.class_id for each in parts]),
            np.concatenate(track_ids) if track_ids else None,
            {name: np.concatenate([each.data[name] for each in parts]) for name in parts[0].data},
        )

    def with_boxes(self, xyxy: Floats) -> Self:
        return type(self)(xyxy, self.confidence, self.class_id, self.track_id, self.data)

    def placed_in(self, window: tuple[float, float, float, float]) -> Self:
        """Turn boxes in fractions of `window`, which is xyxy, into the window's own units."""
        left, top, right, bottom = window
        size = boxes.corner(right - left, bottom - top)
        return self.with_boxes(self.xyxy * size + boxes.corner(left, top))

    def clipped_to(self, width: int, height: int) -> Self:
        """Cut the boxes at the image's edges, and drop any outside it."""
        clipped = self.with_boxes(boxes.clip(self.xyxy, width, height))
        visible = [x1 < x2 and y1 < y2 for x1, y1, x2, y2 in clipped.xyxy.tolist()]
        return clipped if all(visible) else clipped[np.array(visible)]
