"""Make a card for another tool's ONNX file, from its metadata and its shapes."""

import ast
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnxruntime import InferenceSession
from pydantic import TypeAdapter

from lookonce_models.backends.sessions import main_output
from lookonce_models.card import Card, Family, Head
from lookonce_models.errors import ModelError
from lookonce_models.families.heads import STRIDES
from lookonce_models.utils.arrays import Floats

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
USUAL_SIZE = 640
NAMES: TypeAdapter[list[str] | dict[int, str]] = TypeAdapter(
    list[str] | dict[int, str], config={"coerce_numbers_to_str": True}
)
SIZE, COUNT = TypeAdapter(tuple[int, int]), TypeAdapter(int)
# Ultralytics' `args` may hold values that are no literals.
OWN_NMS = re.compile(r"'nms': True")
RT_DETR = re.compile(r"(ultralytics )?rt-?detr", re.IGNORECASE)

Metadata = Mapping[str, str]


def foreign_card(
    name: str, session: InferenceSession, family: Family | None, labels: tuple[str, ...] | None
) -> Card:
    """Its errors are the end of a sentence that begins with the file's name."""
    metadata = session.get_modelmeta().custom_metadata_map
    if task := "pose" if "kpt_shape" in metadata else OTHER_TASKS.get(metadata.get("task", "")):
        raise _other_task(task)
    if any(RT_DETR.match(metadata.get(key, "")) for key in ("head", "description")):
        raise ModelError("is an RT-DETR model, whose output lookonce cannot decode")
    inputs = _inputs(session, metadata)
    output = _blank_output(session, inputs)
    shape, head = output.shape, _head(output, inputs, metadata, family)

    names = _literal(metadata, "names", NAMES) or labels
    classes = {"yolov8": shape[0] - 4, "yolov10": None}.get(head, shape[1] - 5)
    if not names:
        counted = f"its {classes} classes" if classes else "its classes"
        raise ModelError(f"does not name {counted}; pass --labels FILE, or --labels coco")
    if classes not in (None, len(names)):
        raise ModelError(f"scores {classes} classes, but there are {len(names)} labels")
    if isinstance(names, dict):
        names = [names.get(index, str(index)) for index in range(len(names))]

    # A hint that the output contradicts was meant for another model.
    decoded_yolox = family == "yolox" and head == "yolov5" and shape[0] in _cell_counts(inputs)
    is_yolox, is_half = head == "yolox" or decoded_yolox, inputs["input_type"] == "float16"
    quantised = session.get_modelmeta().producer_name == "onnx.quantize"
    return Card(
        name=name,
        labels=names,
        network="yolox" if is_yolox else head,
        head=head,
        resize="letterbox-top-left" if is_yolox else "letterbox",
        white=255 if is_yolox else 1,
        grid=None,
        boxes=None,
        precision="int8" if quantised else "fp16" if is_half else "fp32",
        **{"colours": "bgr" if is_yolox else "rgb"} | inputs,
    )


def _inputs(session: InferenceSession, metadata: Metadata) -> dict[str, Any]:
    """The card's fields that describe the input."""
    first, *others = inputs = session.get_inputs()
    if others or first.type not in INPUT_TYPES or first.shape[1:-2] not in ([1], [3]):
        found = ", ".join(f"{each.type} {each.shape}" for each in inputs)
        raise ModelError(
            f"has no lookonce card, and takes {found}; expected floats [N, 3 or 1, H, W]"
        )
    batch, channels, height, width = (
        size if isinstance(size, int) else None for size in first.shape
    )
    step = None
    if not (height and width):
        height, width = _literal(metadata, "imgsz", SIZE) or (USUAL_SIZE, USUAL_SIZE)
        step = _literal(metadata, "stride", COUNT) or max(STRIDES)
    if not batch and OWN_NMS.search(metadata.get("args", "")):
        # Its loop over the rows was unrolled for the batch that it was exported with.
        batch = _literal(metadata, "batch", COUNT) or 1
    return {
        "width": width,
        "height": height,
        "size_step": step,
        "fixed_batch": batch,
        "input_type": INPUT_TYPES[first.type],
    } | ({"colours": "grey"} if channels == 1 else {})


def _blank_output(session: InferenceSession, inputs: Mapping[str, Any]) -> Floats:
    """One image's output. The shapes that a file declares may be symbols, so run it."""
    [images] = session.get_inputs()
    shape = (inputs["fixed_batch"] or 1, images.shape[1], inputs["height"], inputs["width"])
    names = [each.name for each in session.get_outputs()]
    try:
        outputs = session.run(names, {images.name: np.zeros(shape, inputs["input_type"])})
    except Exception as error:  # ORT's errors share no closer base class.
        raise ModelError(f"does not run: {error}") from None
    first, *others = shapes = [list(np.shape(output)) for output in outputs]
    if len(first) == 3 and [len(other) for other in others] == [4]:
        raise _other_task("segmentation")
    if len(first) == 2 and first[1] != 7 and not others:  # YOLOv7's own NMS returns [n, 7].
        raise _other_task("classification")
    if len(first) != 3 or any(len(other) == 3 and other != first for other in others):
        raise ModelError(
            f"returns {', '.join(map(str, shapes))}; "
            "export it with its grids decoded into one tensor, and without NMS"
        )
    return np.asarray(outputs[names.index(main_output(session))][0], np.float32)


def _head(
    output: Floats, inputs: Mapping[str, Any], metadata: Metadata, family: Family | None
) -> Head:
    """A network has one or three boxes for each cell of its grids, which shows their axis."""
    cells = _cell_counts(inputs)
    rows, columns = shape = output.shape
    head: Head | None = None
    # Ultralytics' raw outputs have their boxes in columns, so rows of six are finished boxes.
    if columns == 6 and (
        {"end2end", "args"} & metadata.keys() or "YOLOv10" in metadata.get("description", "")
    ):
        head = "yolov10"
    elif columns in cells:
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
    elif columns == 6 and metadata.get("task") == "detect":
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


def _literal(metadata: Metadata, key: str, kind: TypeAdapter[Any]) -> Any:
    try:
        return kind.validate_python(ast.literal_eval(metadata[key])) if key in metadata else None
    except (ValueError, SyntaxError):
        raise ModelError(f"has unreadable metadata under '{key}'") from None


def _other_task(task: str) -> ModelError:
    return ModelError(f"is a {task} model; lookonce serves only detection models")
