"""What a model found in one image, until an interface makes its reply of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lookonce_client.images import ImageLike
from lookonce_client.options import Query
from lookonce_client.results import Cell, Result
from lookonce_models.postprocess.detections import NO_TRACK, Detections


@dataclass(frozen=True, slots=True, eq=False)
class Findings:
    """The detections are in the image's pixels, and have their labels as `data["label"]`."""

    detections: Detections
    size: tuple[int, int]
    model: str
    # Differs between models, even where one has replaced another under its name.
    model_identity: object
    batch_size: int
    timing_ms: Mapping[str, float]
    grid: list[list[Cell]] | None = None
    # The most objects that the model can find at once, if it found nearly that many.
    box_limit: int | None = None

    @classmethod
    def from_result(cls, result: Result) -> Self:
        """Those of another server, whose models are known only by name."""
        labels = np.array([each.label for each in result.detections], object)
        return cls(
            Detections(result.xyxy, result.confidence, result.class_id, data={"label": labels}),
            (result.image.width, result.image.height),
            result.model,
            result.model,
            result.batch_size,
            dict(result.timing_ms),
            result.grid,
            result.box_limit,
        )

    def result(self) -> Result:
        # One call builds all the parts, several times faster than a call for each.
        return Result.model_validate(self.fields())

    def fields(self) -> dict[str, Any]:
        """The fields of a `Result`."""
        return {
            "model": self.model,
            "image": {"width": self.size[0], "height": self.size[1]},
            "detections": described(self.detections),
            "batch_size": self.batch_size,
            "timing_ms": self.timing_ms,
            "grid": self.grid,
            "box_limit": self.box_limit,
        }


Find = Callable[[ImageLike, Query], Findings]


def described(found: Detections) -> list[dict[str, Any]]:
    """The fields of a `Detection` for each."""
    columns = found.data["label"], found.class_id, found.confidence, found.xyxy
    rows = [
        {
            "label": label,
            "class_id": class_id,
            "confidence": round(min(confidence, 1), 4),
            "box": {"x1": round(x1, 1), "y1": round(y1, 1), "x2": round(x2, 1), "y2": round(y2, 1)},
        }
        for label, class_id, confidence, (x1, y1, x2, y2) in zip(
            *(each.tolist() for each in columns), strict=True
        )
    ]
    if found.track_id is not None:
        for row, track_id in zip(rows, found.track_id.tolist(), strict=True):
            row["track_id"] = None if track_id == NO_TRACK else track_id
    return rows
