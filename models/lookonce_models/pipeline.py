"""From one image's output tensor to its detections."""

from lookonce_models.api.results import Cell, Result
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families.heads import HEADS, WITHOUT_NMS, Selection, grid_scores
from lookonce_models.imaging.fitting import Frame
from lookonce_models.loading.checks import SCORE_SLACK
from lookonce_models.options import Options
from lookonce_models.postprocess.detections import Detections
from lookonce_models.postprocess.nms import suppress
from lookonce_models.utils.arrays import Floats
from lookonce_models.utils.stopwatch import Stopwatch


def postprocess(
    output: Floats, frame: Frame, card: Card, options: Options, *, every_class: bool = False
) -> Detections:
    """With `every_class`, a box counts for each class that scores enough, in any family."""
    selection = Selection(options.confidence, options.class_ids(card.labels), every_class)
    candidates = HEADS[card.head](output, card, selection)
    iou = 1 if card.head in WITHOUT_NMS else options.iou
    # Clipping comes after NMS, as in Darknet: it makes boxes at the edge overlap more.
    return frame.locate(suppress(candidates, iou, options.max_detections))


def answer(
    output: Floats, frame: Frame, card: Card, options: Options, batch_size: int, watch: Stopwatch
) -> Result:
    found = postprocess(output, frame, card, options)
    columns = found.class_id.tolist(), found.confidence.tolist(), found.xyxy.tolist()
    if (best := max(columns[1], default=0)) > 1 + SCORE_SLACK:
        raise ModelError(f"{card.name} returned a score of {best:.3g}; expected 0 to 1")
    detections = [
        {
            "label": card.labels[class_id],
            "class_id": class_id,
            "confidence": round(min(confidence, 1), 4),
            "box": {"x1": round(x1, 1), "y1": round(y1, 1), "x2": round(x2, 1), "y2": round(y2, 1)},
        }
        for class_id, confidence, (x1, y1, x2, y2) in zip(*columns, strict=True)
    ]
    grid = _cells(output, card) if options.grid and card.head == "yolov1" else None
    watch.lap("postprocess")
    # One call builds all the parts, several times faster than a call for each.
    return Result.model_validate(
        {
            "model": card.name,
            "image": {"width": frame.width, "height": frame.height},
            "detections": detections,
            "batch_size": batch_size,
            "timing_ms": watch.milliseconds(),
            "grid": grid,
        }
    )


def _cells(output: Floats, card: Card) -> list[list[Cell]]:
    scores = grid_scores(output, card).max(axis=2).clip(0, 1)
    return [
        [
            Cell(label=card.labels[best], class_id=best, confidence=round(float(cell[best]), 4))
            for cell, best in zip(row, row.argmax(axis=1).tolist(), strict=True)
        ]
        for row in scores
    ]
