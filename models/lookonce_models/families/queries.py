"""What DETRs with raw outputs share: for each query, a row of logits and a box in fractions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lookonce_models.card import Card
from lookonce_models.families.family import Evidence, Family
from lookonce_models.families.graph import Graph, are_fractions
from lookonce_models.families.selection import Selection
from lookonce_models.labels import real_classes
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Floats, Tensors

IMAGENET = {"mean": (0.485, 0.456, 0.406), "spread": (0.229, 0.224, 0.225)}


class Queries(Family):
    """Decodes `outputs`, which are the logits and then the boxes, as centre and size."""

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

    def select(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        scores = self.scores(outputs)[:, card.columns or slice(None)]
        return selection.from_fractions(outputs[self.outputs[1]], scores)


def class_fields(names: Sequence[str], columns: int) -> Mapping[str, object]:
    """The card's fields for the classes in so many columns, if these names can be theirs."""
    classes = real_classes(names, columns)
    return {"labels": [*classes.values()], "columns": [*classes]} if classes else {}
