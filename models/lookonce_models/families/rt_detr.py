"""RT-DETR's and D-FINE's own exports: `labels`, `boxes` as xyxy, and `scores`, for each box."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from lookonce_models.card import Card
from lookonce_models.families.family import Evidence, Family
from lookonce_models.families.graph import Graph
from lookonce_models.families.selection import Selection
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Input, fit
from lookonce_models.postprocess.boxes import corner
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors

# The width and height that the graph scales its boxes to.
SIZES = "orig_target_sizes"


class RtDetr(Family):
    """Decodes boxes that the graph has chosen already."""

    name, hints, needs_nms = "rt-detr", ("rt-detr", "d-fine"), False
    outputs = ("labels", "boxes", "scores")
    card_fields: ClassVar[Mapping[str, object]] = {"resize": "stretch"}

    def recognise(self, graph: Graph) -> Evidence:
        shapes = [graph.outputs[name].shape for name in self.outputs if name in graph.outputs]
        match shapes, graph.fixed_inputs.get(SIZES):
            case [(_,), (_, 4), (_,)], (2,):
                return Evidence.SHAPE
        return Evidence.AGAINST

    def count_classes(self, outputs: Tensors, card: Card) -> None:
        return None

    def feed(self, image: DecodedImage, card: Card) -> list[Input]:
        # The input's size and not the image's, which `decode` does not know.
        whole, size = fit(image, card), np.array([card.width, card.height], np.int64)
        return [Input({**whole.tensors, SIZES: size}, whole.window)]

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        xyxy = outputs["boxes"] / corner(card.width, card.height)
        return selection.from_ids(xyxy, outputs["scores"], outputs["labels"], card)


FAMILIES = [RtDetr()]
