"""The training batch of each step."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lookonce_models.backends.backend import usable_cores
from lookonce_models.datasets import Sample
from lookonce_models.utils.arrays import Floats, Pixels
from lookonce_trainer.augment import augment, empty_crop
from lookonce_trainer.clutter import clutter
from lookonce_trainer.grid import PADDING
from lookonce_trainer.recipe import Recipe
from lookonce_trainer.schedule import Schedule

# Images as uint8 [N, H, W, 3], and objects as the losses take them.
Batch = tuple[Tensor, Tensor]

# Of the background images in a batch, the share cut from the empty parts of labelled ones.
EMPTY_CROP_SHARE = 0.2
NO_OBJECTS = np.empty((0, 5), np.float32)
MAX_WORKERS = 16


class Batches(Dataset[Batch]):
    """Each step's augmented batch: labelled images, and after them background ones.

    A batch depends on the seed and the step alone, so a resumed run sees the same ones.
    """

    def __init__(
        self,
        samples: list[Sample],
        background: list[Sample],
        recipe: Recipe,
        schedule: Schedule,
    ) -> None:
        self.samples, self.background = samples, background
        self.recipe, self.schedule = recipe, schedule

    def loader(self, steps: range, device: str) -> DataLoader[Batch]:
        on_gpu = device == "cuda"
        return DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            # On the CPU, the network already keeps every core busy.
            num_workers=min(usable_cores() - 1, MAX_WORKERS) if on_gpu else 0,
            worker_init_fn=_use_one_thread,
            pin_memory=on_gpu,
        )

    def __getitem__(self, step: int) -> Batch:
        seed, batch, count = self.recipe.seed, self.recipe.batch, len(self.samples)
        epoch, position = divmod(step, self.schedule.steps // self.recipe.epochs)
        order = np.random.default_rng([seed, 0, epoch]).permutation(count)
        random = np.random.default_rng([seed, 1, step])

        firsts = order.take(range(position * batch, (position + 1) * batch), mode="wrap")
        drawn = [self._draw(self.samples[first], self.samples, step, random) for first in firsts]
        extra = math.ceil(self.recipe.background_ratio * batch)
        drawn += [self._draw_background(step, random) for _ in range(extra)]

        images, objects = zip(*drawn, strict=True)
        padded = np.full((len(drawn), max(1, *map(len, objects)), 5), PADDING, np.float32)
        for row, found in zip(padded, objects, strict=True):
            row[: len(found)] = found
        return torch.from_numpy(np.stack(images)), torch.from_numpy(padded)

    def _draw(
        self, first: Sample, others: list[Sample], step: int, random: np.random.Generator
    ) -> tuple[Pixels, Floats]:
        """Draw `first` alone, or in a mosaic with three of the `others`."""
        is_mosaic = random.random() < self.recipe.mosaic * self.schedule.allows_mosaic(step)
        chosen = (others[index] for index in random.integers(len(others), size=3 * is_mosaic))
        return augment([first, *chosen], self.schedule.size(step), random)

    def _draw_background(self, step: int, random: np.random.Generator) -> tuple[Pixels, Floats]:
        size = self.schedule.size(step)
        if random.random() < EMPTY_CROP_SHARE:
            labelled = self.samples[random.integers(len(self.samples))]
            if (crop := empty_crop(labelled, size, random)) is not None:
                return crop, NO_OBJECTS
        if not self.background:
            return clutter(size, random), NO_OBJECTS
        first = self.background[random.integers(len(self.background))]
        return self._draw(first, self.background, step, random)


def _use_one_thread(_worker: int) -> None:
    cv2.setNumThreads(0)
