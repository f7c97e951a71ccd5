"""transformers' DETR: `logits` [queries, C + 1] for a softmax, and `pred_boxes` [queries, 4]."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from lookonce_models.card import Card
from lookonce_models.families.graph import Graph
from lookonce_models.families.queries import IMAGENET, Queries, class_fields
from lookonce_models.families.selection import Selection
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Input, fit
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensors

MASK = "pixel_mask"


class Detr(Queries):
    """Gives each query one class, or nothing. Only `--family` can tell it from RT-DETR's port."""

    name, hints, outputs = "detr", ("detr",), ("logits", "pred_boxes")
    card_fields: ClassVar[Mapping[str, object]] = {"resize": "stretch", **IMAGENET}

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


FAMILIES = [Detr()]
