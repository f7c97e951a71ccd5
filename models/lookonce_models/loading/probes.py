"""Made-up images, and whether two forms of a model detect the same in them."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from lookonce_models.backends.backend import Backend
from lookonce_models.card import Card
from lookonce_models.families import family_of
from lookonce_models.families.family import Selection
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensors

# A made-up image shows no object, so the best candidates are compared, however faint they are.
BEST = 50
ANY_CLASS = -1
# Scores nearer to 0 or to 1 are rounded so coarsely that their classes tie.
MIN_SCORE = 1e-4
# A smaller box, in fractions of the input, is held to the same distance as one of this size.
MIN_SIDE = 0.01
# The mean error that 16-bit arithmetic may cause. In bf16, four YOLOs had 0.02 to 0.06.
MAX_ROUNDING_ERROR = 0.1


def probes(card: Card) -> list[Tensors]:
    """Inputs of smooth random colours, from coarse to fine."""
    random = np.random.default_rng(0)
    coarse = (random.integers(256, size=(side, side, 3), dtype=np.uint8) for side in (5, 11, 23))
    images = (DecodedImage(pixels, card.width, card.height) for pixels in coarse)
    return [family_of(card).feed(image, card)[0].tensors for image in images]


def candidates(outputs: Tensors, card: Card) -> Detections:
    """Every box, whatever its score."""
    return family_of(card).decode(outputs, card, Selection(-np.inf))


def answer(backend: Backend, card: Card, tensors: Tensors) -> Detections:
    return candidates(backend.run([tensors])[0], card)


def best(found: Detections) -> Detections:
    scores = found.confidence
    return found[np.argpartition(-scores, BEST)[:BEST]] if len(scores) > BEST else found


def errors(wanted: Detections, among: Detections) -> Floats:
    """For each wanted box, the share by which its nearest counterpart's score and sides are off.

    Scores are compared by their logarithms, since a network's error grows with its logits.
    """
    shares, levels = np.ones(len(wanted), np.float32), _log_scores(wanted)
    classes = np.where(abs(wanted.confidence - 0.5) < 0.5 - MIN_SCORE, wanted.class_id, ANY_CLASS)
    for class_id in np.unique(classes):
        others = among if class_id == ANY_CLASS else among[among.class_id == class_id]
        edges, other_levels = np.ascontiguousarray(others.xyxy.T), _log_scores(others)
        for index in np.flatnonzero(classes == class_id):
            box, level = wanted.xyxy[index], levels[index]
            side = max(*abs(box[2:] - box[:2]), MIN_SIDE)
            moved = np.abs(edges - box[:, None]).max(axis=0) / side
            shares[index] = (moved + np.abs(other_levels - level) / max(-level, 1)).min(initial=1)
    return np.nan_to_num(shares, nan=1)


def agree(
    actual: Sequence[Detections],
    expected: Sequence[Detections],
    *,
    max_error: float = MAX_ROUNDING_ERROR,
) -> bool | None:
    """Whether each side's best boxes are the other's but for rounding. None if there are none."""
    shares = []
    for ours, theirs in zip([*actual, *expected], [*expected, *actual], strict=True):
        wanted = best(ours)
        shares += errors(wanted[wanted.confidence != 0], theirs).tolist()
    return fmean(shares) <= max_error if shares else None


def _log_scores(found: Detections) -> Floats:
    levels: Floats = np.log(np.maximum(found.confidence, MIN_SCORE))
    return levels
