"""Divide the user's data into pictures to learn from and pictures to check on."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lookonce_models.datasets import FOR_TRAINING, Dataset, find_splits, merge, read_dataset
from lookonce_models.devices import usable_cores
from lookonce_models.parallel import in_order
from lookonce_models.progress import progress

# Enough to follow a run, and quick to check after every epoch.
MOST_HELD_OUT = 500


def read_data(paths: Sequence[Path], holdout: float) -> tuple[Dataset, Dataset]:
    """The training set and the validation set: the data's own, or else a share held out."""
    training = merge([read_dataset(path, FOR_TRAINING) for path in paths])
    own = [
        read_dataset(path, ["val"])
        for path, splits in zip(paths, map(find_splits, paths), strict=True)
        if "val" in splits and "trainval" not in splits
    ]
    # A picture that is cut short must stop the run now, and not hours into it.
    everything = [sample for dataset in (training, *own) for sample in dataset.samples]
    decoded = in_order(lambda sample: sample.picture(at_least=1), everything, usable_cores())
    deque(progress(decoded, len(everything), "image"), maxlen=0)

    if own:
        both = merge([training, *own])
        learn, check = both.samples[: len(training.samples)], both.samples[len(training.samples) :]
        return Dataset(both.labels, learn), Dataset(both.labels, check)

    # The choice ignores the run's seed, so that runs are compared on the same pictures.
    order = np.random.default_rng(0).permutation(len(training.samples))
    shuffled = [training.samples[index] for index in order]
    count = min(int(holdout * len(shuffled)), MOST_HELD_OUT)
    return Dataset(training.labels, shuffled[count:]), Dataset(training.labels, shuffled[:count])
