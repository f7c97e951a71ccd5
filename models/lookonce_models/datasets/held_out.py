"""The list, beside a trained model, of the images that its run was checked on."""

from pathlib import Path

from lookonce_models.datasets import FOR_TESTING, FOR_TRAINING, Dataset, find_splits, read_dataset
from lookonce_models.errors import DatasetError
from lookonce_models.utils.files import read_lines

SPLIT, FILE = "held-out", "held-out.txt"


def write_held_out(folder: Path, validation: Dataset) -> None:
    lines = (f"{sample.path.resolve()}\n" for sample in validation.samples)
    (folder / FILE).write_text("".join(lines), encoding="utf-8")


def read_for_scoring(data: Path, split: str | None, model: Path) -> Dataset:
    """Without a `split`, a set that has none to test on gives what the model's run held out."""
    listing, splits = model.with_name(FILE), find_splits(data)
    is_divided = bool(splits.keys() & {"test", "val"})
    if split == SPLIT or (split is None and not is_divided and listing.is_file()):
        if not listing.is_file():
            raise DatasetError(f"there is no {listing}; expected a --model that `train` wrote")
        listed = set(map(Path, read_lines(listing)))
        for names in (["val"], FOR_TRAINING) if "val" in splits else (FOR_TRAINING,):
            dataset = read_dataset(data, names, splits)
            if samples := [each for each in dataset.samples if each.path.resolve() in listed]:
                return Dataset(dataset.labels, samples)
        if split:
            raise DatasetError(f"{listing} names no image of {data}")
    return read_dataset(data, [split] if split else FOR_TESTING, splits)
