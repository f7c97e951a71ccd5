"""The training batch of each step."""

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from lookonce_models.datasets import Sample
from lookonce_trainer.augment import augment
from lookonce_trainer.recipe import Recipe
from lookonce_trainer.schedule import Schedule


class Batches(Dataset[tuple[Tensor, Tensor]]):
    """Each step's augmented batch.

    A batch depends on the seed and the step alone, so a resumed run sees the same ones.
    """

    def __init__(self, samples: list[Sample], recipe: Recipe, schedule: Schedule) -> None:
        self.samples, self.recipe, self.schedule = samples, recipe, schedule

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        """Images as uint8 [N, H, W, 3], and objects as the losses take them."""
        seed, batch, count = self.recipe.seed, self.recipe.batch, len(self.samples)
        epoch, position = divmod(step, self.schedule.steps // self.recipe.epochs)
        order = np.random.default_rng([seed, 0, epoch]).permutation(count)
        random = np.random.default_rng([seed, 1, step])
        mosaic = self.recipe.mosaic * self.schedule.allows_mosaic(step)

        drawn = []
        for first in order.take(range(position * batch, (position + 1) * batch), mode="wrap"):
            others = random.integers(count, size=3 * (random.random() < mosaic))
            samples = [self.samples[index] for index in (first, *others)]
            drawn.append(augment(samples, self.schedule.size(step), random))

        images, objects = zip(*drawn, strict=True)
        padded = np.full((batch, max(1, *map(len, objects)), 5), -1, np.float32)
        for row, found in zip(padded, objects, strict=True):
            row[: len(found)] = found
        return torch.from_numpy(np.stack(images)), torch.from_numpy(padded)
