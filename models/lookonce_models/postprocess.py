"""From one picture's output tensor to its detections."""

import numpy as np

from lookonce_models.arrays import Floats
from lookonce_models.boxes import area
from lookonce_models.card import Card
from lookonce_models.detections import Detections
from lookonce_models.frames import Frame
from lookonce_models.heads import decode_grid
from lookonce_models.nms import suppress
from lookonce_models.options import Options
from lookonce_models.results import Box, Detection, ImageSize, Result
from lookonce_models.stopwatch import Stopwatch


def postprocess(output: Floats, frame: Frame, card: Card, options: Options) -> Detections:
    candidates = frame.locate(decode_grid(output, card.boxes, options.confidence))
    keep = area(candidates.xyxy) > 0
    if class_ids := options.class_ids(card.labels):
        keep &= np.isin(candidates.class_id, class_ids)
    return suppress(candidates[keep], options.iou, options.max_detections)


def describe(
    found: Detections, frame: Frame, card: Card, batch_size: int, stopwatch: Stopwatch
) -> Result:
    rows = zip(
        found.class_id.tolist(),
        found.confidence.astype(float).round(4).tolist(),
        found.xyxy.astype(float).round(1).tolist(),
        strict=True,
    )
    detections = [
        Detection(
            label=card.labels[class_id],
            class_id=class_id,
            confidence=confidence,
            box=Box(x1=x1, y1=y1, x2=x2, y2=y2),
        )
        for class_id, confidence, (x1, y1, x2, y2) in rows
    ]
    stopwatch.lap("postprocess")
    return Result(
        model=card.name,
        image=ImageSize(width=frame.width, height=frame.height),
        detections=detections,
        batch_size=batch_size,
        timing_ms=stopwatch.timing(),
    )
