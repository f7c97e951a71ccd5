"""Rewrite another tool's YOLO in memory so that it runs faster, and prove that it is the same."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import InferenceSession

from lookonce_models.backends.backend import Source
from lookonce_models.backends.sessions import plain_session
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families import cut_yolo, family_of
from lookonce_models.loading import cutting, graphs
from lookonce_models.loading.probes import MIN_SCORE, best, candidates, errors, probes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors

# How many boxes are compared besides the best. They are spread over every grid.
SAMPLE = 300
MAX_ERROR = 0.002
# Where two classes tie, rounding decides which one a box gets.
MAX_WRONG = 2
SCORE_ROUNDING = 1e-5


def rewrite(path: Path, card: Card) -> tuple[onnx.ModelProto, Card]:
    """The file's graph in float32 as `cutting` leaves it, and its card. An error says why not."""
    try:
        return _rewrite(path, card)
    except ModelError:
        raise
    except Exception as error:  # Whatever an unusual graph breaks, it can still run unchanged.
        raise ModelError(f"its graph is not one that lookonce knows: {error!r}") from None


def in_fp16(source: Source) -> bytes:
    """A rewritten graph, in float16."""
    model = graphs.read(source)
    graphs.halve(model.graph)
    halved: bytes = model.SerializeToString()
    return halved


def at_small_size(card: Card) -> Card:
    """A cut graph's card, for a quick run on a grid whose sides differ."""
    return card.model_copy(update={"height": 3 * card.strides[-1], "width": 5 * card.strides[-1]})


def _rewrite(path: Path, card: Card) -> tuple[onnx.ModelProto, Card]:
    if card.precision == "int8" or card.colours == "grey" or len(card.inputs) > 1:
        raise ModelError("only a float graph of one colour image can be rewritten")
    model = onnx.load(path)
    # Rounding to float16 would hide a small fault.
    graphs.widen(model.graph)
    card = card.model_copy(update={"input_type": "float32", "precision": "fp32"})
    original = model.SerializeToString()
    cutting.cut(model, card)
    source, outputs = model.SerializeToString(), tuple(each.name for each in model.graph.output)
    del model  # Protobuf keeps every copy that the edits made of the weights.
    expected = _outputs(plain_session(original), card)

    session = plain_session(source)
    fields = {"inputs": (cutting.PIXELS,), "input_type": "uint8", "colours": "rgb", "white": 255}
    fields |= {"outputs": outputs, "fixed_batch": None}
    cut = card.model_copy(update=fields | {"head": family_of(card).cut_head})
    actual = _outputs(session, cut)
    cut = _with_grids(cut, actual[0], expected[0][card.outputs[0]])

    for ours, theirs in zip(actual, expected, strict=True):
        _check_same(candidates(ours, cut), candidates(theirs, card))
    cut = _with_proven_shapes(session, cut)
    del session
    _check_decoding(graphs.read(original), card, cut, actual[0])
    return graphs.read(source), cut


def _outputs(session: InferenceSession, card: Card) -> list[Tensors]:
    return [outputs_of(session, card, each) for each in probes(card)[1:]]


def outputs_of(session: InferenceSession, card: Card, tensors: Tensors) -> Tensors:
    feed = {name: np.stack([each] * (card.fixed_batch or 1)) for name, each in tensors.items()}
    outputs = zip(card.outputs, session.run(card.outputs, feed), strict=True)
    return {name: each[0] for name, each in outputs}


def _with_grids(card: Card, maps: Tensors, original: np.ndarray) -> Card:
    """The card with its outputs ordered by stride, and with any anchors."""
    stride_of = {name: card.height // len(each) for name, each in maps.items()}
    strides = tuple(sorted(set(stride_of.values())))
    outputs = tuple(sorted(maps, key=stride_of.__getitem__))
    card = card.model_copy(
        update={"outputs": outputs, "strides": strides, "size_step": strides[-1]}
    )
    if card.head != cut_yolo.CutYoloV5.name:
        return card
    # Exporters store anchors in many ways, but each is the ratio of a box's size to its raw size.
    anchors = []
    for [logits] in cut_yolo.by_level(maps, card):
        raw = logits.reshape(len(logits) * logits.shape[1], -1, original.shape[1]).swapaxes(0, 1)
        rows, original = np.split(original, [len(raw) * raw.shape[1]])
        ratios = rows.reshape(raw.shape)[..., 2:4] / (2 * cut_yolo.sigmoid(raw[..., 2:4])) ** 2
        anchors.append(tuple(map(tuple, np.median(ratios, axis=1).tolist())))
    return card.model_copy(update={"anchors": tuple(anchors)})


def _check_same(actual: Detections, expected: Detections) -> None:
    sample = _sample(expected)
    pairs: Sequence[tuple[Detections, Detections]] = [
        (sample, actual[actual.confidence >= sample.confidence.min() / 2 - MIN_SCORE / 2]),
        (best(actual), expected),
    ]
    if any(np.sum(errors(*pair) > MAX_ERROR) > MAX_WRONG for pair in pairs):
        raise ModelError("the rewritten graph did not give the same boxes")


def _check_decoding(original: onnx.ModelProto, card: Card, cut: Card, maps: Tensors) -> None:
    """Give both decodings random logits, since most classes never score in a made-up image."""
    random = np.random.default_rng(0)
    # Rounded, so that two classes tie either exactly or not nearly.
    logits = {
        name: random.standard_normal(each.shape, np.float32).round(3) for name, each in maps.items()
    }
    heads = cutting.keep_decoding(original, card)
    planes = (each.transpose(2, 0, 1) for each in logits.values())
    feed = {**probes(card)[0], **dict(zip(heads, planes, strict=True))}
    expected = candidates(outputs_of(plain_session(original.SerializeToString()), card, feed), card)
    # A graph that chooses its own boxes returns only the best.
    actual, lowest = candidates(logits, cut), expected.confidence.min()
    actual = actual[actual.confidence > lowest - SCORE_ROUNDING]
    for side, other in (
        (expected, actual),
        (actual[actual.confidence > lowest + SCORE_ROUNDING], expected),
    ):
        _, one_a_class = np.unique(side.class_id, return_index=True)
        if (errors(Detections.merge([_sample(side), side[one_a_class]]), other) > MAX_ERROR).any():
            raise ModelError("it decodes its boxes in a way that lookonce does not know")


def _sample(found: Detections) -> Detections:
    return found[np.arange(0, len(found), max(1, len(found) // SAMPLE))]


def _with_proven_shapes(session: InferenceSession, card: Card) -> Card:
    """Raise unless the graph runs at another size. Its batch is fixed at 1 unless two rows work."""
    # Attention within areas could fail on an odd number of cells.
    for side in (card.strides[-1], 3 * card.strides[-1]):
        outputs_of(session, card, {cutting.PIXELS: np.zeros((side, side, 3), np.uint8)})
    small = at_small_size(card)
    inputs = probes(small)[:2]
    alone = [outputs_of(session, card, each) for each in inputs]
    for stride, level in zip(card.strides, cut_yolo.by_level(alone[0], card), strict=True):
        if {each.shape[:2] for each in level} != {(small.height // stride, small.width // stride)}:
            raise ModelError("the rewritten graph did not run at another size")
    with suppress(Exception):  # ORT's errors share no closer base class.
        pixels = np.stack([each[cutting.PIXELS] for each in inputs])
        together = zip(
            card.outputs, session.run(card.outputs, {cutting.PIXELS: pixels}), strict=True
        )
        if all(
            np.allclose(rows, [each[name] for each in alone], atol=MAX_ERROR)
            for name, rows in together
        ):
            return card
    return card.model_copy(update={"fixed_batch": 1})
