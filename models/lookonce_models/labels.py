"""Class names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from lookonce_client.options import Options
from lookonce_models.card import Card
from lookonce_models.errors import OptionError
from lookonce_models.utils.files import read_lines

VOC = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip

COCO = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip
KNOWN = {"voc": VOC, "coco": COCO}

# COCO's own ids run to 90, with gaps. Many DETRs have a column for each, used or not.
COCO_COLUMNS = 91
COCO_GAPS = (0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_IDS = tuple(each for each in range(COCO_COLUMNS) if each not in COCO_GAPS)
# The name of a column that is no class.
UNUSED = "N/A"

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


def real_classes(names: Sequence[str], columns: int) -> dict[int, str]:
    """The classes among so many columns of scores, by column. Empty if the names do not fit."""
    if columns == COCO_COLUMNS:
        # Some lists name the gaps too, with classes that COCO never labelled.
        used = [names[each] for each in COCO_IDS] if len(names) == columns else names
        if tuple(map(canonical, used)) == COCO:
            return dict(zip(COCO_IDS, COCO, strict=True))
    if len(names) != columns:
        return {}
    return {column: name for column, name in enumerate(names) if name != UNUSED}


def read_labels(source: str | Path | Sequence[str] | None) -> tuple[str, ...] | None:
    """`voc`, `coco`, a file with one name a line, or the names themselves."""
    if source is None:
        return None
    if not isinstance(source, str | Path):
        return tuple(source)
    if source in KNOWN:
        return KNOWN[str(source)]
    if names := tuple(read_lines(Path(source))):
        return names
    raise OptionError(f"{source} is empty; expected one class name a line")


def relabelled(card: Card, labels: tuple[str, ...] | None) -> Card:
    if labels is None:
        return card
    if len(labels) != len(card.labels):
        raise OptionError(f"{card.name} has {len(card.labels)} classes; got {len(labels)} labels")
    return card.model_copy(update={"labels": labels})


def class_ids(classes: Sequence[str] | None, labels: tuple[str, ...]) -> list[int]:
    """The ids that the option `classes` names; empty if it does not filter."""
    # A label may itself hold a comma.
    names = {name for each in classes or () for name in _split(each, labels)}
    return [_class_id(name, labels, "classes") for name in names if name]


def by_label(class_confidence: Mapping[str, float], labels: tuple[str, ...]) -> dict[str, float]:
    """The option `class_confidence`, with the model's own labels for its ids and spellings."""
    thresholds: dict[str, float] = {}
    for name, threshold in class_confidence.items():
        label = labels[_class_id(name, labels, "class_confidence")]
        if thresholds.setdefault(label, threshold) != threshold:
            raise OptionError(f"class_confidence: {label} is given twice, with different values")
    return thresholds


def check_classes(options: Options, labels: tuple[str, ...]) -> None:
    """Raise if the options name a class that the model lacks."""
    class_ids(options.classes, labels)
    by_label(options.class_confidence, labels)


def _split(text: str, labels: tuple[str, ...]) -> list[str]:
    return [text] if text in labels else [name.strip() for name in text.split(",")]


def _class_id(name: str, labels: tuple[str, ...], option: str) -> int:
    if (index := index_of(name, labels)) is not None:
        return index
    if name.isdecimal() and int(name) < len(labels):
        return int(name)
    known = ", ".join(labels[:100])
    advice = (
        ". For that class, run `lookonce serve --model yolox-nano`"
        if index_of(name, COCO) is not None
        else ""
    )
    raise OptionError(f"{option}: the model has no class {name[:50]!r}; it has {known}{advice}")
