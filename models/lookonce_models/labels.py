"""Class names."""

from pathlib import Path

from lookonce_models.card import Card
from lookonce_models.errors import OptionError
from lookonce_models.files import read_text

VOC = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip

COCO_SPELLINGS = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def canonical(label: str) -> str:
    """One spelling for the names that VOC and COCO give to the same class."""
    lowered = label.strip().casefold()
    return COCO_SPELLINGS.get(lowered, lowered)


def index_of(label: str, labels: tuple[str, ...]) -> int | None:
    """Where `labels` has this class: under the same name or, failing that, another spelling."""
    if label in labels:
        return labels.index(label)
    spellings = [canonical(known) for known in labels]
    return spellings.index(canonical(label)) if canonical(label) in spellings else None


def read_labels(path: Path) -> tuple[str, ...]:
    """Class names, one a line."""
    return tuple(filter(None, map(str.strip, read_text(path).splitlines())))


def relabelled(card: Card, labels: tuple[str, ...] | None) -> Card:
    if labels is None:
        return card
    if len(labels) != len(card.labels):
        raise OptionError(f"{card.name} has {len(card.labels)} classes; got {len(labels)} labels")
    return card.model_copy(update={"labels": labels})
