"""Run a newly loaded model on made-up images, to see that its output means what its card says."""

import numpy as np
from numpy.linalg import norm

from lookonce_models.backends.backend import Backend
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families import family_of
from lookonce_models.families.family import are_fractions
from lookonce_models.families.selection import Selection
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.pipeline import check_scores
from lookonce_models.postprocess.boxes import corner
from lookonce_models.utils.arrays import Tensor, Tensors

# A row of a batch may stray by this share of the way to another input's answer.
ROW_SLACK = 0.2


def probes(card: Card) -> list[Tensors]:
    """Inputs of smooth random colours, from coarse to fine."""
    random = np.random.default_rng(0)
    coarse = (random.integers(256, size=(side, side, 3), dtype=np.uint8) for side in (5, 11, 23))
    images = (DecodedImage(pixels, card.width, card.height) for pixels in coarse)
    return [family_of(card).feed(image, card)[0].tensors for image in images]


def check_outputs(outputs: Tensors, card: Card) -> None:
    """Raise if they would be misread. The message follows the file's name."""
    family = family_of(card)
    if family.count_classes(outputs, card) not in (None, len(card.labels)):
        shapes = ", ".join(str(list(each.shape)) for each in outputs.values())
        raise ModelError(
            f"returns {shapes}, which is not what a {card.head} model "
            f"of {len(card.labels)} classes returns at {card.width}×{card.height}"
        )
    if not np.isfinite(_flat(outputs)).all():
        raise ModelError("returns values that are not finite")
    found = family.decode(outputs, card, Selection(-np.inf))
    check_scores(found)
    pixels = np.abs(found.xyxy * corner(card.width, card.height))
    if card.grid is None and are_fractions(pixels):  # A YOLOv1's are meant as fractions.
        raise ModelError("returns boxes in fractions of the image; expected pixels")


def answers_each_row(backend: Backend, inputs: list[Tensors], answers: list[Tensors]) -> bool:
    """Whether each row of the largest batch gets the answer that its input got alone."""
    # Sorted, because rounding may reorder a list of the best boxes.
    alone = np.sort([_flat(answer) for answer in answers])
    if not alone.any(axis=1).all():
        return False  # A row that was never filled would look the same.
    order = [row % len(inputs) for row in range(backend.max_batch)]
    try:
        batch = backend.run([inputs[index] for index in order])
        distances = [norm(alone - np.sort(_flat(row)), axis=1) for row in batch]
    except Exception:  # ORT's errors share no closer base class.
        return False
    return all(
        each[index] <= ROW_SLACK * np.delete(each, index).min()
        for index, each in zip(order, distances, strict=True)
    )


def _flat(outputs: Tensors) -> Tensor:
    return np.concatenate([tensor.ravel() for tensor in outputs.values()])
