"""Divide the user's data into images to learn from and images to check on."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from lookonce_models.datasets import (
    FOR_TRAINING,
    Dataset,
    find_splits,
    merge,
    read_dataset,
    with_labels,
)
from lookonce_models.errors import DatasetError
from lookonce_trainer.recipe import Recipe

# Enough to follow a run, and quick to check after every epoch.
MAX_HELD_OUT = 500


def read_data(
    paths: Sequence[Path], recipe: Recipe, whole_trainval: bool, known: tuple[str, ...] = ()
) -> tuple[Dataset, Dataset]:
    """The training set and the validation set: the data's own, or else a share held out.

    With `whole_trainval`, a `val` that is part of a `trainval` is learnt from like the rest.
    `known` are the classes of a run that is resumed.
    """
    learn, check, with_val = [], [], []
    for path in paths:
        splits = find_splits(path)
        # An image that is cut short must stop the run now, and not hours into it.
        learn.append(read_dataset(path, FOR_TRAINING, splits, decode=True))
        with_val.append(False)
        if "val" in splits and not (whole_trainval and "trainval" in splits):
            val = read_dataset(path, ["val"], splits, decode="trainval" not in splits)
            # A `val` that names all the training images, as COCO128's does, is none.
            if whole_trainval or not _paths(learn[-1]) <= _paths(val):
                check.append(val)
                with_val[-1] = True
    everything = merge([*learn, *check])
    # Format 1 took Roboflow's supercategory for a class, which the run then keeps.
    if set(everything.labels) < set(known):
        everything = with_labels(everything, known)
    if recipe.labels:
        everything = with_labels(everything, recipe.labels)
        if not any(len(sample.xyxy) for sample in everything.samples):
            raise DatasetError(f"the data has no object of {', '.join(recipe.labels[:20])}")

    samples = everything.samples
    count = sum(len(dataset.samples) for dataset in learn)
    training, validation = samples[:count], samples[count:]
    has_val = np.repeat(with_val, [len(dataset.samples) for dataset in learn])
    if whole_trainval:  # Format 1 also held nothing out as soon as one set had a `val`.
        has_val[:] = bool(validation)
    else:
        held_out = {sample.path for sample in validation}
        is_unseen = np.array([sample.path not in held_out for sample in training])
        training, has_val = list(compress(training, is_unseen)), has_val[is_unseen]

    # The choice ignores the run's seed, so that runs are compared on the same images.
    others = list(compress(training, ~has_val))
    shuffled = [others[index] for index in np.random.default_rng(0).permutation(len(others))]
    count = min(int(recipe.holdout * len(others)), MAX_HELD_OUT)
    training = [*compress(training, has_val), *shuffled[count:]]
    validation += shuffled[:count]
    return Dataset(everything.labels, training), Dataset(everything.labels, validation)


def _paths(dataset: Dataset) -> set[Path]:
    return {sample.path for sample in dataset.samples}
