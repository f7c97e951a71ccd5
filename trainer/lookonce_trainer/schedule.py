"""How the learning rate, the image size, the mosaic and imitation change over a run."""

from dataclasses import dataclass

import numpy as np

from lookonce_models.card import Card

WARM_UP_STEPS = 60
# Shares of the run. In the 14-epoch recipe, the rate begins to fall at epoch 6.4 and has reached
# 0.52 when the full size begins, at epoch 11. Runs that are resumed rely on these very values.
DECAY_FROM, FULL_SIZE_FROM, PLAIN_FROM = 0.457, 0.7857, 0.88
RATE_AT_FULL_SIZE = 0.52
# In sevenths of the final size. Small images teach most for their cost, so they come first.
EARLY_SIZES = (4, 5)
# The full size every other step, and smaller ones between, so that `--size` keeps working.
LATE_SIZES = (7, 6, 7, 4, 7, 5)


@dataclass(frozen=True)
class Schedule:
    steps: int
    card: Card

    def rate(self, step: int) -> float:
        """The share of the peak learning rate: up, level, then down to zero in two slopes."""
        rising = (step + 1) / min(WARM_UP_STEPS, 1 + self.steps // 10)
        corners = [DECAY_FROM, FULL_SIZE_FROM, 1], [1, RATE_AT_FULL_SIZE, 0]
        return min(rising, float(np.interp(step / self.steps, *corners)))

    def size(self, step: int) -> int:
        if (unit := self.card.size_step) is None:
            return self.card.width
        sizes = EARLY_SIZES if step < FULL_SIZE_FROM * self.steps else LATE_SIZES
        return unit * max(1, round(self.card.layout[0] * sizes[step % len(sizes)] / 7))

    def feature_share(self, step: int) -> float:
        """The weight of a reference's features, from 1 to 0, so that the labels decide."""
        return max(0, 1 - step / (FULL_SIZE_FROM * self.steps))

    def allows_mosaic(self, step: int) -> bool:
        return step < PLAIN_FROM * self.steps
