"""How the learning rate, the picture size and the mosaic change over a run."""

from dataclasses import dataclass

from lookonce_models.card import Card

WARM_UP_STEPS = 60
DECAY_FROM, FULL_SIZE_FROM, PLAIN_FROM = 0.4, 0.72, 0.85
# In sevenths of the final size. Small pictures teach most for their cost, so they come first.
EARLY_SIZES = (4, 5)
LATE_SIZES = (7, 6, 7, 4, 7, 7, 5, 7)


@dataclass(frozen=True)
class Schedule:
    steps: int
    card: Card

    def rate(self, step: int) -> float:
        """The share of the peak learning rate: up, level, then straight down to zero."""
        rising = (step + 1) / min(WARM_UP_STEPS, 1 + self.steps // 10)
        return min(rising, 1, (1 - step / self.steps) / (1 - DECAY_FROM))

    def size(self, step: int) -> int:
        if (unit := self.card.size_step) is None:
            return self.card.width
        sizes = EARLY_SIZES if step < FULL_SIZE_FROM * self.steps else LATE_SIZES
        return unit * max(1, round(self.card.layout[0] * sizes[step % len(sizes)] / 7))

    def allows_mosaic(self, step: int) -> bool:
        return step < PLAIN_FROM * self.steps
