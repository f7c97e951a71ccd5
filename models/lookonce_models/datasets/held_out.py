"""The list, beside a trained model, of the images that its run was validated on."""

import hashlib
import logging
from pathlib import Path

from lookonce_models.datasets import (
    FOR_TESTING,
    FOR_TRAINING,
    Dataset,
    Sample,
    find_splits,
    read_dataset,
)
from lookonce_models.errors import DatasetError
from lookonce_models.utils.files import read_lines, write_text

SPLIT, FILE = "held-out", "held-out.txt"

log = logging.getLogger("lookonce")


def write_held_out(folder: Path, validation: Dataset) -> None:
    """List each image with its SHA-256, which still finds it after the data has moved."""
    lines = (f"{_digest(sample)}  {sample.path}\n" for sample in validation.samples)
    write_text(folder / FILE, "".join(lines))


def read_for_scoring(data: Path, split: str | None, model: Path) -> Dataset:
    """Read the split to score a model on.

    Without a `split`, a set that has no `test` gives what the model's run held out of it.
    """
    listing, splits = model.with_name(FILE), find_splits(data)
    if split == SPLIT and not listing.is_file():
        raise DatasetError(f"there is no {listing}; expected a --model that `train` wrote")
    if split == SPLIT or (split is None and "test" not in splits and listing.is_file()):
        listed = {line.split()[0] for line in read_lines(listing)}
        for names in (["val"], FOR_TRAINING):
            if splits.keys() & names:
                dataset = read_dataset(data, names, splits)
                if samples := [each for each in dataset.samples if _digest(each) in listed]:
                    log.info("Taking the images that %s lists", listing)
                    return Dataset(dataset.labels, samples)
        if split:
            raise DatasetError(f"{listing} names no image of {data}")
        log.warning("The run held out no image of this set, so it may have learnt from these")
    return read_dataset(data, [split] if split else FOR_TESTING, splits)


def _digest(sample: Sample) -> str:
    return hashlib.sha256(sample.path.read_bytes()).hexdigest()
