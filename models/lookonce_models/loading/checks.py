"""Run a newly loaded model on made-up images, to see that its output means what its card says."""

import numpy as np
from numpy.linalg import norm

from lookonce_models.backends.backend import Backend
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families.heads import fits
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import fit
from lookonce_models.utils.arrays import Floats, Input

# How far rounding, in fp16 or int8, may take a score past 0 or 1.
SCORE_SLACK = 0.02
# No network's boxes are all this small in pixels, and none's are larger in fractions.
LARGEST_FRACTION = 2
# A row of a batch may stray by this share of the way to another image's answer.
ROW_SLACK = 0.2


def probes(card: Card) -> list[Input]:
    """Inputs of smooth random colours, from coarse to fine."""
    random = np.random.default_rng(0)
    coarse = (random.integers(256, size=(side, side, 3), dtype=np.uint8) for side in (5, 11, 23))
    return [fit(DecodedImage(pixels, card.width, card.height), card).tensor for pixels in coarse]


def check_output(output: Floats, card: Card) -> None:
    """Raise the end of a sentence that begins with the file's name."""
    if not fits(output.shape, card):
        raise ModelError(
            f"returns {list(output.shape)}, which is not what a {card.head} head "
            f"of {len(card.labels)} classes returns at {card.width}×{card.height}"
        )
    if not np.isfinite(output).all():
        raise ModelError("returns values that are not finite")
    if card.head == "yolov1":  # The paper's last layer is linear, so any value may come.
        return
    rows = output.T if card.head == "yolov8" else output
    boxes, scores = rows[:, :4], rows[:, 4:]
    if card.head in ("yolov10", "yolo9000"):
        scores, class_ids = scores[(scores != -1).any(axis=1)].T  # Some tools pad with -1.
        if (class_ids % 1).any():
            raise ModelError("returns no class id in its last column; expected xyxy, score, class")
    if (outside := np.abs(scores - 0.5) > 0.5 + SCORE_SLACK).any():
        raise ModelError(
            f"returns a score of {scores[outside][0]:.3g}; expected 0 to 1. "
            "Export it with its last sigmoid"
        )
    if card.head != "yolox" and 0 < np.abs(boxes).max(initial=0) <= LARGEST_FRACTION:
        raise ModelError("returns boxes in fractions of the image; expected pixels")


def answers_each_row(backend: Backend, inputs: list[Input], answers: list[Floats]) -> bool:
    """Whether each row of the largest batch gets the answer that its input got alone."""
    if not all(answer.any() for answer in answers):
        return False  # A row that was never filled would look the same.
    order = [row % len(inputs) for row in range(backend.max_batch)]
    try:
        batch = backend.run([inputs[index] for index in order])
    except Exception:  # ORT's errors share no closer base class.
        return False
    if batch.shape != (len(order), *answers[0].shape):
        return False
    # Sorted, because rounding may reorder a list of the best boxes.
    alone = np.sort(np.reshape(answers, (len(answers), -1)))
    for index, row in zip(order, batch, strict=True):
        distances = norm(alone - np.sort(row, axis=None), axis=1)
        if not distances[index] <= ROW_SLACK * np.delete(distances, index).min():
            return False
    return True
