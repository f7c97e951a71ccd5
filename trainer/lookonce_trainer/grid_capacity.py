"""Tell, before training, when images hold more objects than the grid has room for."""

from collections.abc import Iterable, Sequence
from itertools import product

from lookonce_models.card import MAX_SIZE, Card
from lookonce_models.datasets import Sample

TOLERATED_SHARE = 0.03
CHECKED_IMAGES, MAX_BOXES = 300, 16


def crowding_advice(samples: Sequence[Sample], card: Card, reach: int) -> str | None:
    """A warning with remedies, if too many objects find no room in the grid.

    `reach` is how many cells from its own an object may be predicted.
    """
    samples = samples[:: len(samples) // CHECKED_IMAGES or 1]
    side, boxes = card.layout
    objects = sum(len(sample.xyxy) for sample in samples) or 1

    def lost_share(side: int, boxes: int) -> float:
        return sum(_without_room(sample, side, boxes, reach) for sample in samples) / objects

    def first_to_fit(layouts: Iterable[tuple[int, int]]) -> tuple[int, int] | None:
        return next((each for each in layouts if lost_share(*each) <= TOLERATED_SHARE), None)

    if (lost := lost_share(side, boxes)) <= TOLERATED_SHARE:
        return None
    cell, remedies = card.width // side, []
    if finer := first_to_fit((each, boxes) for each in range(side + 1, MAX_SIZE // cell + 1)):
        remedies.append(f"--size {finer[0] * cell}")
    if deeper := first_to_fit((side, each) for each in range(boxes + 1, MAX_BOXES + 1)):
        remedies.append(f"--boxes {deeper[1]}")
    remedy = f"{' or '.join(remedies)} would do" if remedies else "Cut the images into tiles"
    return (
        f"{lost:.0%} of the objects find no room in a grid of {side}×{side} cells, "
        f"each with one class and {boxes} boxes, so they will be missed. {remedy}"
    )


def _without_room(sample: Sample, side: int, boxes: int, reach: int) -> int:
    """Each object takes the nearest cell that has a free box, and no other class."""
    steps = sorted(
        product(range(-reach, reach + 1), repeat=2), key=lambda step: sum(map(abs, step))
    )
    centres = (sample.xyxy[:, :2] + sample.xyxy[:, 2:]) / 2 / (sample.width, sample.height)
    homes = (centres * side).astype(int).clip(0, side - 1).tolist()
    taken: dict[tuple[int, int], list[int]] = {}
    for (column, row), class_id in zip(homes, sample.class_id.tolist(), strict=True):
        for cell in ((column + across, row + down) for across, down in steps):
            held = taken.setdefault(cell, [])
            if 0 <= min(cell) <= max(cell) < side and len(held) < boxes and set(held) <= {class_id}:
                held.append(class_id)
                break
    return len(homes) - sum(map(len, taken.values()))
