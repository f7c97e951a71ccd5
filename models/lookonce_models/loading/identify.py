"""Find out what an ONNX file is: from its card or, if another tool made it, from its shapes."""

import ast
import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import InferenceSession
from pydantic import TypeAdapter

from lookonce_models.backends.sessions import plain_session
from lookonce_models.card import METADATA_KEY, Card
from lookonce_models.errors import ModelError, NeedsHintError, OptionError
from lookonce_models.families import FAMILIES
from lookonce_models.families.family import STRIDES, Evidence, Family, Graph, Selection, only_output
from lookonce_models.labels import relabelled
from lookonce_models.loading import checksum
from lookonce_models.loading.other_formats import advice_for
from lookonce_models.utils.arrays import Tensors

# What tools call a class whose name they were never told.
PLACEHOLDER = re.compile(r"(class)?\d+")
OTHER_TASKS = {
    "segment": "segmentation",
    "pose": "pose",
    "classify": "classification",
    "obb": "rotated-box",
}
OTHER_OUTPUTS = {"masks": "segmentation", "pred_masks": "segmentation", "keypoints": "pose"}
TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16"}
AS_ONE_TENSOR = "export it with its grids decoded into one tensor, and without NMS"
UNNAMED = ("?",)
USUAL_SIZE = 640
USUAL_FIELDS = {"resize": "letterbox", "white": 1, "grid": None, "boxes": None}
NAMES: TypeAdapter[list[str] | dict[int, str]] = TypeAdapter(
    list[str] | dict[int, str], config={"coerce_numbers_to_str": True}
)
SIZE, COUNT = TypeAdapter(tuple[int, int]), TypeAdapter(int)

Metadata = Mapping[str, str]

log = logging.getLogger("lookonce")


@dataclass(frozen=True)
class Hints:
    """What the user says of a model. What the file says of itself outranks it."""

    size: int | None = None
    family: str | None = None
    labels: tuple[str, ...] | None = None
    # Those of the above that were given for several models at once, and need not fit this one.
    shared: Collection[str] = ()


NO_HINTS = Hints()


def identify(path: Path, hints: Hints = NO_HINTS) -> Card:
    """The file's card, at the size that `hints` asks for."""
    known = dict.fromkeys(hint for family in FAMILIES.values() for hint in family.hints)
    if hints.family not in (None, *known):
        raise OptionError(f"family must be one of {', '.join(known)}; got {hints.family!r}")
    try:
        session = plain_session(path)
    except ModelError:
        if advice := advice_for(path):
            raise ModelError(f"{path} is not an ONNX model. {advice}") from None
        raise
    try:
        metadata = session.get_modelmeta().custom_metadata_map
    except UnicodeDecodeError:
        raise ModelError(f"{path} is corrupt: its metadata is not text") from None
    if METADATA_KEY in metadata:
        card = Card.from_metadata(metadata, path)
        checksum.verify(path, metadata, lambda: checksum.of_onnx(path.read_bytes()))
        if "outputs" not in card.model_fields_set:
            card = _with_tensor_names(card, session)
    else:
        try:
            card = third_party_card(path.stem, session, hints.family, hints.labels)
        except NeedsHintError as error:
            raise NeedsHintError(f"{path} {error.fault}", error.advice) from None
        except ModelError as error:
            raise ModelError(f"{path} {error}") from None
    # The user's labels replace those that are only numbers.
    if all(map(PLACEHOLDER.fullmatch, card.labels)):
        with _unless_shared("labels", hints):
            card = relabelled(card, hints.labels)
    return at_hinted_size(card, hints)


def at_hinted_size(card: Card, hints: Hints) -> Card:
    with _unless_shared("size", hints if card.size_step is None else NO_HINTS):
        card = card.at_size(hints.size)
    return card  # noqa: RET504 (the block above may be left by an error that it swallows)


def _with_tensor_names(card: Card, session: InferenceSession) -> Card:
    """Format 1 named none. Its int8 form of a YOLOv9 has the main branch last."""
    [images], outputs = session.get_inputs(), session.get_outputs()
    *_, main = (each for each in outputs if len(each.shape) == len(outputs[0].shape))
    return card.model_copy(update={"inputs": (images.name,), "outputs": (main.name,)})


@contextmanager
def _unless_shared(hint: str, hints: Hints) -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        if hint not in hints.shared:
            raise
        log.warning("Leaving out --%s for one model: %s", hint, error)


def third_party_card(
    name: str, session: InferenceSession, hint: str | None, labels: tuple[str, ...] | None
) -> Card:
    """Recognise the file's family, and describe the file. An error follows the file's name."""
    metadata = session.get_modelmeta().custom_metadata_map
    if task := "pose" if "kpt_shape" in metadata else OTHER_TASKS.get(metadata.get("task", "")):
        raise _other_task(task)
    for each in session.get_outputs():
        if each.name in OTHER_OUTPUTS:
            raise _other_task(OTHER_OUTPUTS[each.name])
    fields = _input_fields(session, metadata)
    fixed_inputs = _fixed_inputs(session)
    outputs = _blank_outputs(session, fields, fixed_inputs)
    graph = Graph(metadata, fields["width"], fields["height"], outputs, fixed_inputs)
    if max(family.recognise(graph) for family in FAMILIES.values()) == Evidence.NONE:
        graph = replace(graph, outputs=_main_output(graph.outputs))
    names = _literal(metadata, "names", NAMES) or labels or ()
    if isinstance(names, dict):
        names = [names.get(index, str(index)) for index in range(len(names))]
    describe = partial(_card, graph=graph, fields=fields | {"name": name}, names=names)
    card = describe(family := _family(graph, hint, describe))
    if card.labels == UNNAMED:
        classes = family.count_classes(graph.outputs, card)
        counted = f"its {classes} classes" if classes else "its classes"
        raise NeedsHintError(f"does not name {counted}", "pass --labels FILE, or --labels coco")
    return card


def _card(family: Family, graph: Graph, fields: Mapping[str, Any], names: Sequence[str]) -> Card:
    """The file as one of this family. Raises if it has names that do not fit its classes."""
    fields = {
        **fields,
        "network": family.name,
        "head": family.name,
        "outputs": family.outputs or [*graph.outputs],
        "labels": names,
        **family.describe(graph, names),
    }
    names = fields["labels"]
    card = Card.model_validate(
        {**USUAL_FIELDS, **family.card_fields, **fields, "labels": names or UNNAMED}
    )
    if card.colours == "grey" and len(card.mean) > 1:
        raise ModelError(f"takes one channel, but {family.name} is normalised for three")
    classes = family.count_classes(graph.outputs, card)
    if names and classes not in (None, len(names)):
        raise ModelError(f"scores {classes} classes, but there are {len(names)} labels")
    return card


def _input_fields(session: InferenceSession, metadata: Metadata) -> dict[str, Any]:
    """The card's fields that follow from the graph's first input, which is the image."""
    first, *_ = inputs = session.get_inputs()
    sides = [each if isinstance(each, int) else None for each in first.shape]
    # Exports of transformers' models leave even the channels free.
    if first.type not in TYPES or sides[1:-2] not in ([1], [3], [None]):
        raise ModelError(
            f"has no lookonce card, and takes {first.type} {first.shape}; "
            "expected floats [N, 3 or 1, H, W]"
        )
    batch, channels, height, width = sides
    step = None
    if not (height and width):
        height, width = _literal(metadata, "imgsz", SIZE) or (USUAL_SIZE, USUAL_SIZE)
        step = _literal(metadata, "stride", COUNT) or max(STRIDES)
    if not batch and "'nms': True" in metadata.get("args", ""):
        # Ultralytics unrolls its NMS for the batch that it exports with.
        batch = _literal(metadata, "batch", COUNT) or 1
    is_int8 = session.get_modelmeta().producer_name == "onnx.quantize"
    return {
        "inputs": [each.name for each in inputs],
        "width": width,
        "height": height,
        "size_step": step,
        "fixed_batch": batch,
        "input_type": TYPES[first.type],
        "precision": "int8" if is_int8 else "fp16" if "16" in first.type else "fp32",
    } | ({"colours": "grey"} if channels == 1 else {})


def _fixed_inputs(session: InferenceSession) -> dict[str, tuple[int, ...]]:
    shapes = {each.name: tuple(each.shape[1:]) for each in session.get_inputs()[1:]}
    return {name: shape for name, shape in shapes.items() if set(map(type, shape)) <= {int}}


def _blank_outputs(
    session: InferenceSession, fields: Mapping[str, Any], fixed: Mapping[str, tuple[int, ...]]
) -> Tensors:
    """The outputs for a black image. The shapes that a file declares may be symbols, so run it."""
    batch, (images, *others) = fields["fixed_batch"] or 1, session.get_inputs()
    size = fields["height"], fields["width"]
    shape = (batch, 1 if images.shape[1] == 1 else 3, *size)
    try:
        feed = {images.name: np.zeros(shape, fields["input_type"])}
        for each in others:
            kind = TYPES.get(each.type, each.type.removeprefix("tensor(").removesuffix(")"))
            feed[each.name] = np.ones((batch, *fixed.get(each.name, size)), kind)
        names = [each.name for each in session.get_outputs()]
        outputs = dict(zip(names, session.run(names, feed), strict=True))
    except Exception as error:  # ORT's errors share no closer base class.
        raise ModelError(f"does not run: {error}") from None
    for name, output in outputs.items():
        if np.shape(output)[:1] in ((), (0,)):  # NMS in a graph may leave no row at all.
            raise ModelError(f"returns no row of {name} for an image; {AS_ONE_TENSOR}")
    return {name: each[0] for name, each in outputs.items()}


def _main_output(outputs: Tensors) -> Tensors:
    """The one output that a YOLO is read from, if these look like a YOLO's, and else all."""
    first, *rest = (each.shape for each in outputs.values())
    if len(first) == 2 and [len(shape) for shape in rest] == [3]:
        raise _other_task("segmentation")
    if len(first) == 1 and not rest:
        raise ModelError(
            f"returns one row of {first[0]} numbers for an image, and no list of boxes. "
            f"If it is a detector, {AS_ONE_TENSOR}"
        )
    # YOLOv5 adds its undecoded grids. YOLOv9 gives auxiliary branches before its main one.
    if len(first) == 2 and all(shape == first or len(shape) > 2 for shape in rest):
        main = [name for name in outputs if outputs[name].shape == first][-1]
        return {main: outputs[main]}
    return outputs


def _family(graph: Graph, hint: str | None, describe: Callable[[Family], Card]) -> Family:
    evidence = {family: family.recognise(graph) for family in FAMILIES.values()}
    surest = max(evidence.values())
    candidates = [family for family in evidence if evidence[family] == surest]
    shapes = ", ".join(str(list(each.shape)) for each in graph.outputs.values())
    by_hint = {each: family for family in reversed(candidates) for each in family.hints}
    if hint and hint in by_hint:
        return by_hint[hint]
    choices = [*dict.fromkeys(family.hints[0] for family in candidates if family.hints)]
    if surest == Evidence.NONE:
        only_output(graph.outputs)  # Most families need that, and its error says what to do.
        choices = [each for each in choices if _may_read(by_hint[each], graph, describe)]
        if not choices:
            raise ModelError(
                f"returns {shapes} for an image, which fits no family of detectors that lookonce "
                "reads, or has another number of classes than of labels"
            )
        raise NeedsHintError(
            f"returns {shapes} for an image, which does not show its family",
            f"pass --family {' or '.join(choices)}, but only if it is of that family",
        )
    if len(candidates) > 1:
        raise NeedsHintError(
            f"returns {shapes} for an image", f"pass --family {' or '.join(choices)}"
        )
    # A file that describes itself needs no hint, which may be meant for another model.
    if hint and not any(family.names_key in graph.metadata for family in evidence):
        raise ModelError(
            f"returns {shapes} as {candidates[0].name} does, which is no {hint} output"
        )
    return candidates[0]


def _may_read(family: Family, graph: Graph, describe: Callable[[Family], Card]) -> bool:
    """Whether the family could make anything of these outputs."""
    try:
        family.decode(graph.outputs, describe(family), Selection(confidence=np.inf))
    except (ModelError, IndexError, ValueError):
        return False
    return len(only_output(graph.outputs).shape) == 2


def _literal(metadata: Metadata, key: str, kind: TypeAdapter[Any]) -> Any:
    try:
        return kind.validate_python(ast.literal_eval(metadata[key])) if key in metadata else None
    except (ValueError, SyntaxError):
        raise ModelError(f"has unreadable metadata under '{key}'") from None


def _other_task(task: str) -> ModelError:
    return ModelError(f"is a {task} model; lookonce serves only detection models")
