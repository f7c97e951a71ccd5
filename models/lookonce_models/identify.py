"""Find out what an ONNX file is: from its card or, if another tool made it, from its shapes."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import InferenceSession
from pydantic import TypeAdapter

from lookonce_models.arrays import Floats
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
    """What the user says of a model. What the file says of itself outranks it."""

    size: int | None = None
    family: Family | None = None
    labels: tuple[str, ...] | None = None


NO_HINTS = Hints()


def identify(path: Path, hints: Hints = NO_HINTS) -> Card:
    session = plain_session(path)
    try:
        metadata = session.get_modelmeta().custom_metadata_map
    except UnicodeDecodeError:
        raise ModelError(f"{path} is corrupt: its metadata is not text") from None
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
    output = _blank_output(session, inputs)
    shape, head = output.shape, _head(output, inputs, metadata, hints.family)

    labels = _literal(metadata, "names", NAMES) or hints.labels
    classes = {"yolov8": shape[0] - 4, "yolov10": None}.get(head, shape[1] - 5)
    if not labels:
        counted = f"its {classes} classes" if classes else "its classes"
        raise ModelError(f"does not name {counted}; pass --labels FILE, or --labels coco")
    if classes not in (None, len(labels)):
        raise ModelError(f"scores {classes} classes, but there are {len(labels)} labels")
    if isinstance(labels, dict):
        labels = [labels.get(index, str(index)) for index in range(len(labels))]

    # A hint that the output contradicts was meant for another model.
    decoded_yolox = (
        hints.family == "yolox" and head == "yolov5" and shape[0] in _cell_counts(inputs)
    )
    is_yolox, is_half = head == "yolox" or decoded_yolox, inputs["input_type"] == "float16"
    quantised = session.get_modelmeta().producer_name == "onnx.quantize"
    return Card(
        name=name,
        labels=labels,
        network="yolox" if is_yolox else head,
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


def _blank_output(session: InferenceSession, inputs: Mapping[str, Any]) -> Floats:
    """One picture's output. The shapes that a file declares may be symbols, so run it."""
    shape = (inputs["fixed_batch"] or 1, 3, inputs["height"], inputs["width"])
    feed = {session.get_inputs()[0].name: np.zeros(shape, inputs["input_type"])}
    try:
        outputs = session.run(None, feed)
    except Exception as error:  # ORT's errors share no closer base class.
        raise ModelError(f"does not run: {error}") from None
    first, *others = map(np.shape, outputs)
    if len(first) == 3 and [len(other) for other in others] == [4]:
        raise _other_task("segmentation")
    if len(first) == 2 and first[1] != 7:  # YOLOv7's own NMS returns [detections, 7].
        raise _other_task("classification")
    if len(first) != 3:
        raise ModelError(
            f"returns {list(first)}; export it with its grids decoded, and without NMS"
        )
    return np.asarray(outputs[0][0], np.float32)


def _head(
    output: Floats,
    inputs: Mapping[str, Any],
    metadata: Mapping[str, str],
    family: Family | None,
) -> Head:
    """A network has one or three boxes for each cell of its grids, which shows their axis."""
    cells = _cell_counts(inputs)
    rows, columns = shape = output.shape
    head: Head | None = None
    if columns in cells:
        head = "yolov8"
    elif rows / 3 in cells:
        head = "yolov5"
    elif rows in cells and output[:, :2].max() < inputs["width"] / 4:
        head = "yolox"  # Its centres are offsets in cells; in pixels they would span the input.
    elif rows in cells:
        # YOLOv6 and a YOLOX that decodes itself return the same, but take different pixels.
        if family not in ("yolov5", "yolov6", "yolox"):
            raise ModelError("could be of two families; pass --family yolov6 or yolox")
        return "yolov5"
    elif columns == 6 and ("end2end" in metadata or "YOLOv10" in metadata.get("description", "")):
        head = "yolov10"

    # A file that describes itself needs no hint, which may be meant for another model.
    if head and (family is None or "names" in metadata or HEAD_OF[family] == head):
        return head
    if head:
        raise ModelError(f"returns {list(shape)} as {head} does, which is no {family} output")
    if family is None:
        raise ModelError(f"returns {list(shape)}; pass --family, one of {', '.join(HEAD_OF)}")
    return HEAD_OF[family]


def _cell_counts(inputs: Mapping[str, Any]) -> set[int]:
    return {
        sum((inputs["width"] // stride) * (inputs["height"] // stride) for stride in strides)
        for strides in (STRIDES, (*STRIDES, 64), (4, *STRIDES), STRIDES[1:])
    }


def _literal(metadata: Mapping[str, str], key: str, kind: TypeAdapter[Any]) -> Any:
    try:
        return kind.validate_python(ast.literal_eval(metadata[key])) if key in metadata else None
    except (ValueError, SyntaxError):
        raise ModelError(f"has unreadable metadata under '{key}'") from None


def _other_task(task: str) -> ModelError:
    return ModelError(f"is a {task} model; lookonce serves only detection models")
