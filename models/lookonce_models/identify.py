"""Find out what an ONNX file is: from its card or, if another tool made it, from its shapes."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import InferenceSession
from pydantic import TypeAdapter

from lookonce_models.card import METADATA_KEY, Card, Family, Head
from lookonce_models.errors import ModelError, OptionError
from lookonce_models.heads import STRIDES
from lookonce_models.sessions import plain_session

HEAD_OF: dict[Family, Head] = {
    **dict.fromkeys(("yolov5", "yolov6", "yolov7"), "yolov5"),
    **dict.fromkeys(("yolov8", "yolov9", "yolo11", "yolov12"), "yolov8"),
    **dict.fromkeys(("yolov10", "yolo26"), "yolov10"),
    "yolox": "yolox",
}
OTHER_TASKS = {
    "segment": "segmentation",
    "pose": "pose",
    "classify": "classification",
    "obb": "rotated-box",
}
INPUT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16"}
USUAL_SIZE, COARSEST_STRIDE = 640, 64
NAMES: TypeAdapter[list[str] | dict[int, str]] = TypeAdapter(list[str] | dict[int, str])
SIZE = TypeAdapter(tuple[int, int])


@dataclass(frozen=True)
class Hints:
    """What the user says of a model. A file's own card outranks `family` and `labels`."""

    size: int | None = None
    family: Family | None = None
    labels: tuple[str, ...] | None = None


NO_HINTS = Hints()


def identify(path: Path, hints: Hints = NO_HINTS) -> Card:
    session = plain_session(path)
    metadata = session.get_modelmeta().custom_metadata_map
    if METADATA_KEY in metadata:
        return Card.from_metadata(metadata, path).at_size(hints.size)
    if hints.family not in (None, *HEAD_OF):
        raise OptionError(f"family must be one of {', '.join(HEAD_OF)}; got {hints.family!r}")
    try:
        return _foreign_card(path.stem, session, metadata, hints).at_size(hints.size)
    except ModelError as error:
        raise ModelError(f"{path} {error}") from None


def _foreign_card(
    name: str, session: InferenceSession, metadata: Mapping[str, str], hints: Hints
) -> Card:
    if task := "pose" if "kpt_shape" in metadata else OTHER_TASKS.get(metadata.get("task", "")):
        raise _other_task(task)
    inputs = _inputs(session, metadata)
    shape = _output_shape(session, inputs)
    head = _head(shape, inputs, metadata, hints.family)

    labels = hints.labels or _literal(metadata, "names", NAMES)
    classes = {"yolov8": shape[0] - 4, "yolov10": None}.get(head, shape[1] - 5)
    if not labels:
        counted = f"its {classes} classes" if classes else "its classes"
        raise ModelError(f"does not name {counted}; pass --labels FILE, or --labels coco")
    if classes not in (None, len(labels)):
        raise ModelError(f"scores {classes} classes, but there are {len(labels)} labels")
    if isinstance(labels, dict):
        labels = [labels.get(index, str(index)) for index in range(len(labels))]

    is_yolox, is_half = head == "yolox", inputs["input_type"] == "float16"
    quantised = session.get_modelmeta().producer_name == "onnx.quantize"
    return Card(
        name=name,
        labels=labels,
        network=hints.family or head,
        head=head,
        resize="letterbox-top-left" if is_yolox else "letterbox",
        colours="bgr" if is_yolox else "rgb",
        white=255 if is_yolox else 1,
        grid=None,
        boxes=None,
        precision="int8" if quantised else "fp16" if is_half else "fp32",
        **inputs,
    )


def _inputs(session: InferenceSession, metadata: Mapping[str, str]) -> dict[str, Any]:
    """The card's fields that describe the input."""
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in INPUT_TYPES or inputs[0].shape[1:-2] != [3]:
        found = ", ".join(f"{each.type} {each.shape}" for each in inputs)
        raise ModelError(f"has no lookonce card, and takes {found}; expected floats [N, 3, H, W]")
    batch, _, height, width = (size if isinstance(size, int) else None for size in inputs[0].shape)
    free = not (height and width)
    if free:
        height, width = _literal(metadata, "imgsz", SIZE) or (USUAL_SIZE, USUAL_SIZE)
    return {
        "width": width,
        "height": height,
        "size_step": COARSEST_STRIDE if free else None,
        "fixed_batch": batch,
        "input_type": INPUT_TYPES[inputs[0].type],
    }


def _output_shape(session: InferenceSession, inputs: Mapping[str, Any]) -> tuple[int, ...]:
    """One picture's output. The shapes that a file declares may be symbols, so run it."""
    shape = (inputs["fixed_batch"] or 1, 3, inputs["height"], inputs["width"])
    feed = {session.get_inputs()[0].name: np.zeros(shape, inputs["input_type"])}
    try:
        first, *others = (np.shape(output) for output in session.run(None, feed))
    except Exception as error:  # ORT's errors share no closer base class.
        raise ModelError(f"does not run: {error}") from None
    if len(first) == 3 and [len(other) for other in others] == [4]:
        raise _other_task("segmentation")
    if len(first) == 2 and first[1] != 7:  # YOLOv7's own NMS returns [detections, 7].
        raise _other_task("classification")
    if len(first) != 3:
        raise ModelError(
            f"returns {list(first)}; export it with its grids decoded, and without NMS"
        )
    return tuple(first[1:])


def _head(
    shape: tuple[int, ...],
    inputs: Mapping[str, Any],
    metadata: Mapping[str, str],
    family: Family | None,
) -> Head:
    """A network has one or three boxes for each cell of its grids, which shows their axis."""
    cells = {
        sum((inputs["width"] // stride) * (inputs["height"] // stride) for stride in strides)
        for strides in (STRIDES, (*STRIDES, 64), (4, *STRIDES), STRIDES[1:])
    }
    rows, columns = shape
    possible: list[Head] = []
    if columns in cells:
        possible = ["yolov8"]
    elif rows / 3 in cells:
        possible = ["yolov5"]
    elif rows in cells:
        possible = ["yolov5", "yolox"]  # The first is YOLOv6's.
    elif columns == 6 and ("end2end" in metadata or "YOLOv10" in metadata.get("description", "")):
        possible = ["yolov10"]

    # Ultralytics exports several families in more than one form, which the shape tells apart.
    if len(possible) == 1 and (family is None or "task" in metadata):
        return possible[0]
    if family is None:
        choices = "yolov6 or yolox" if possible else ", ".join(HEAD_OF)
        raise ModelError(
            f"returns {list(shape)}, which leaves its family open; pass --family {choices}"
        )
    if possible and HEAD_OF[family] not in possible:
        raise ModelError(f"returns {list(shape)}, which is no {family} output")
    return HEAD_OF[family]


def _literal(metadata: Mapping[str, str], key: str, kind: TypeAdapter[Any]) -> Any:
    try:
        return kind.validate_python(ast.literal_eval(metadata[key])) if key in metadata else None
    except (ValueError, SyntaxError):
        raise ModelError(f"has unreadable metadata under '{key}'") from None


def _other_task(task: str) -> ModelError:
    return ModelError(f"is a {task} model; lookonce serves only detection models")
