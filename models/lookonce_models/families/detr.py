"""The DETRs. Each query of one finds at most one object, so they need no NMS."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import BaseModel, ValidationError

from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.families.family import (
    Evidence,
    Family,
    Graph,
    Selection,
    are_fractions,
    only_output,
)
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Input, fit
from lookonce_models.labels import UNUSED, real_classes
from lookonce_models.postprocess.boxes import corner, from_centres
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensors

STRETCHED: dict[str, object] = {"resize": "stretch"}
IMAGENET = {"mean": (0.485, 0.456, 0.406), "spread": (0.229, 0.224, 0.225)}
MASK = "pixel_mask"
RF_DETR_KEY = "rfdetr_inference"
# The width and height that RT-DETR's graph scales its boxes to.
SIZES = "orig_target_sizes"


class RawDetr(Family):
    """Its `outputs` are [queries, columns] logits, then centres and sizes in fractions."""

    needs_nms = False

    def recognise(self, graph: Graph) -> Evidence:
        if not graph.outputs.keys() >= set(self.outputs):
            return Evidence.AGAINST
        logits, boxes = (graph.outputs[name] for name in self.outputs)
        fits = logits.ndim == 2 and boxes.shape == (len(logits), 4) and are_fractions(boxes)
        return Evidence.SHAPE if fits else Evidence.AGAINST

    def scores(self, outputs: Tensors) -> Floats:
        """[queries, columns]. Most score each class on its own, with a sigmoid."""
        # Unlike `exp`, this cannot overflow.
        scores: Floats = (1 + np.tanh(outputs[self.outputs[0]] / 2)) / 2
        return scores

    def count_classes(self, outputs: Tensors, card: Card) -> int:
        columns = len(self.scores(outputs).T)
        return len(card.columns) if card.columns and max(card.columns) < columns else columns

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        # No class competes with another, so each that scores enough counts.
        return self.select(outputs, card, replace(selection, every_class=True))

    def box_limit(self, outputs: Tensors, card: Card) -> int:
        return len(outputs[self.outputs[1]])

    def select(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        scores = self.scores(outputs)[:, card.columns or slice(None)]
        return selection.from_fractions(outputs[self.outputs[1]], scores)


def class_fields(names: Sequence[str], columns: int) -> Mapping[str, object]:
    """The card's fields for the classes in so many columns, if these names can be theirs."""
    classes = real_classes(names, columns)
    return {"labels": [*classes.values()], "columns": [*classes]} if classes else {}


class Detr(RawDetr):
    """transformers' DETR, with a softmax. Only `--family` can tell it from RT-DETR's port."""

    name, hints, outputs = "detr", ("detr",), ("logits", "pred_boxes")
    card_fields = STRETCHED | IMAGENET

    def describe(self, graph: Graph, names: Sequence[str]) -> Mapping[str, object]:
        columns = len(self.scores(graph.outputs).T)
        return {"mask_shape": graph.fixed_inputs.get(MASK), **class_fields(names, columns)}

    def feed(self, image: DecodedImage, card: Card) -> list[Input]:
        whole = fit(image, card)
        if MASK not in card.inputs:
            return [whole]
        # A stretched image has no padding to hide.
        mask = np.ones(card.mask_shape or (card.height, card.width), np.int64)
        return [Input({**whole.tensors, MASK: mask}, whole.window)]

    def scores(self, outputs: Tensors) -> Floats:
        logits = outputs["logits"]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        # The last column stands for no object.
        scores: Floats = odds[:, :-1] / odds.sum(axis=1, keepdims=True)
        return scores

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        return self.select(outputs, card, selection)


class TransformersRtDetr(RawDetr):
    """transformers' RT-DETR and D-FINE: DETR's names and shapes, from pixels of 0 to 1."""

    name, hints, outputs = "rt-detr-transformers", ("rt-detr", "d-fine"), ("logits", "pred_boxes")
    card_fields = STRETCHED


class _Notes(BaseModel):
    """What newer RF-DETRs say of themselves, under `RF_DETR_KEY`."""

    means: tuple[float, ...]
    stds: tuple[float, ...]
    class_id_to_name: dict[int, str]


class RfDetr(RawDetr):
    """RF-DETR. Only the columns that have a name count. A fine-tuned model has a spare one."""

    name, hints, outputs = "rf-detr", ("rf-detr",), ("labels", "dets")
    names_key = RF_DETR_KEY
    card_fields = STRETCHED | IMAGENET

    def describe(self, graph: Graph, names: Sequence[str]) -> Mapping[str, object]:
        columns = len(graph.outputs["labels"].T)
        if RF_DETR_KEY not in graph.metadata:
            return class_fields(names, columns)
        try:
            notes = _Notes.model_validate_json(graph.metadata[RF_DETR_KEY])
        except ValidationError:
            raise ModelError(f"has unreadable metadata under '{RF_DETR_KEY}'") from None
        names = [notes.class_id_to_name.get(column, UNUSED) for column in range(columns)]
        return {"mean": notes.means, "spread": notes.stds, **class_fields(names, columns)}


class RtDetr(Family):
    """RT-DETR's and D-FINE's own exports: a class, xyxy and a score for each chosen box."""

    name, hints, needs_nms = "rt-detr", ("rt-detr", "d-fine"), False
    outputs = ("labels", "boxes", "scores")
    card_fields = STRETCHED

    def recognise(self, graph: Graph) -> Evidence:
        shapes = [graph.outputs[name].shape for name in self.outputs if name in graph.outputs]
        match shapes, graph.fixed_inputs.get(SIZES):
            case [(_,), (_, 4), (_,)], (2,):
                return Evidence.SHAPE
        return Evidence.AGAINST

    def feed(self, image: DecodedImage, card: Card) -> list[Input]:
        # The input's size and not the image's, which `decode` does not know.
        whole, size = fit(image, card), np.array([card.width, card.height], np.int64)
        return [Input({**whole.tensors, SIZES: size}, whole.window)]

    def box_limit(self, outputs: Tensors, card: Card) -> int:
        return len(outputs["boxes"])

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        xyxy = outputs["boxes"] / corner(card.width, card.height)
        return selection.from_ids(xyxy, outputs["scores"], outputs["labels"], card)


class UltralyticsRtDetr(Family):
    """Ultralytics' RT-DETR: [queries, 6], as centre and size in fractions, score and class."""

    name, hints, needs_nms = "rt-detr-ultralytics", ("rt-detr",), False
    card_fields = STRETCHED
    has_class_ids: ClassVar[bool] = True

    def recognise(self, graph: Graph) -> Evidence:
        if graph.shape[1] < 5 or not graph.has_fractions:
            return Evidence.AGAINST
        # The older form has six columns too, if it has two classes, but scores are not whole.
        has_class_ids = graph.shape[1] == 6 and not (only_output(graph.outputs)[:, 5] % 1).any()
        if has_class_ids != self.has_class_ids:
            return Evidence.AGAINST
        return Evidence.METADATA if graph.says_rt_detr else Evidence.NONE

    def box_limit(self, outputs: Tensors, card: Card) -> int:
        return len(only_output(outputs))

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        rows = only_output(outputs)
        xyxy = from_centres(rows[:, :2], rows[:, 2:4])
        return selection.from_ids(xyxy, rows[:, 4], rows[:, 5], card)


class OlderUltralyticsRtDetr(UltralyticsRtDetr):
    """Earlier releases export [queries, 4 + C], with a score for each class."""

    name, has_class_ids = "rt-detr-ultralytics-scores", False

    def count_classes(self, outputs: Tensors, card: Card) -> int:
        return len(only_output(outputs).T) - 4

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        rows = only_output(outputs)
        return selection.from_fractions(rows[:, :4], rows[:, 4:])
