"""Read labelled images in VOC, YOLO or COCO form."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lookonce_client.parallel import in_order
from lookonce_models.backends.backend import usable_cores
from lookonce_models.datasets import coco, voc, yolo, yolo_yaml
from lookonce_models.datasets.sample import WHOLE, Dataset, Entry, Sample, Splits, make_sample
from lookonce_models.errors import DatasetError
from lookonce_models.imaging.formats import SUFFIXES
from lookonce_models.labels import index_of
from lookonce_models.utils.files import files_under
from lookonce_models.utils.progress import progress

__all__ = [
    "FOR_TESTING",
    "FOR_TRAINING",
    "Dataset",
    "Sample",
    "find_splits",
    "merge",
    "photos_in",
    "read_dataset",
    "read_photos",
    "with_labels",
]

# CVAT calls the split of an undivided data set `default`.
FOR_TRAINING = ("trainval", "train", WHOLE, "default")
FOR_TESTING = ("test", "val", WHOLE, "default", "trainval", "train")

log = logging.getLogger("lookonce")


def read_dataset(
    path: Path, splits: Sequence[str], available: Splits | None = None, *, decode: bool = False
) -> Dataset:
    """Read the first of `splits` that the folder, `data.yaml` or COCO file at `path` has.

    `available` is its splits, if they are already known. `decode` checks that every image is whole.
    """
    available = available or find_splits(path)
    if not available:
        raise DatasetError(
            f"{path} holds no labels; expected VOC XML, a data.yaml, a classes.txt or COCO JSON"
        )
    split = next((split for split in splits if split in available), None)
    if split is None:
        raise DatasetError(f"{path} has no split '{splits[0]}'; it has {', '.join(available)}")
    if split.startswith("train") and splits[0] == "test":
        log.warning("%s has no test or val, so its split '%s' is scored", path, split)
    labels, entries = available[split]()
    dataset = Dataset(labels, _checked(entries, decode=decode))
    if "" in dataset.labels:
        raise DatasetError(f"{path} has a class without a name")
    if not any(len(sample.xyxy) for sample in dataset.samples):
        raise DatasetError(f"{path} has no labelled object in its split '{split}'")
    return dataset


def read_photos(folder: Path) -> list[Sample]:
    """Every photo under a folder, with no labels."""
    return _checked([Entry(path, []) for path in photos_in(folder)], decode=True)


def photos_in(folder: Path) -> list[Path]:
    # A VOC folder also holds segmentation masks, which are no photos.
    voc = folder / "JPEGImages"
    if photos := files_under(voc if voc.is_dir() else folder, SUFFIXES):
        return photos
    raise DatasetError(f"{folder} holds no images; expected a folder of photos")


def _checked(entries: Sequence[Entry], *, decode: bool) -> list[Sample]:
    threads = usable_cores() if decode else 1
    samples = in_order(partial(make_sample, decode=decode), entries, threads)
    return list(progress(samples, len(entries), "image") if decode else samples)


def merge(datasets: Sequence[Dataset]) -> Dataset:
    """Join data sets, matching their classes by name."""
    labels: tuple[str, ...] = ()
    for dataset in datasets:
        labels += tuple(label for label in dataset.labels if index_of(label, labels) is None)
    samples = (with_labels(dataset, labels).samples for dataset in datasets)
    return Dataset(labels, [sample for part in samples for sample in part])


def with_labels(dataset: Dataset, labels: tuple[str, ...]) -> Dataset:
    """The same images, with only the objects of these classes, numbered in this order."""
    matches = (index_of(label, labels) for label in dataset.labels)
    ids = np.array([-1 if match is None else match for match in matches])
    samples = []
    for each in dataset.samples:
        kept = ids[each.class_id] >= 0
        ignored = tuple((ids[old], box) for old, box in each.ignored if ids[old] >= 0)
        objects = each.xyxy[kept], ids[each.class_id][kept], each.difficult[kept], ignored
        samples.append(Sample(each.path, each.width, each.height, *objects))
    return Dataset(labels, samples)


def find_splits(path: Path) -> Splits:
    """The name of each split, and a function that reads it."""
    if not path.exists():
        raise DatasetError(f"{path} does not exist")
    if path.is_file():
        is_json = path.suffix.lower() == ".json"
        return coco.find_splits(path) if is_json else yolo_yaml.find_splits(path)
    at_top = sorted(path.glob("[!.]*.[yY]*[mM][lL]"))
    # What lies at the top says what the folder is. A converted copy may lie deeper.
    splits = (
        yolo_yaml.splits_described_in(at_top)
        or voc.find_splits(path)
        or (yolo.find_splits(path) if yolo.has_names_at_top(path) else {})
        or coco.find_splits(path)
        or yolo_yaml.splits_described_in(files_under(path, yolo_yaml.YAML_SUFFIXES))
        or yolo.find_splits(path)
    )
    if not splits and (path / "data.yaml").is_file():
        return yolo_yaml.find_splits(path / "data.yaml")  # Its error says what it lacks.
    return splits
