"""The one type that holds what was found in an image."""

from dataclasses import dataclass
from typing import Self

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
