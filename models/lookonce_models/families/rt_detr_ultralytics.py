"""Ultralytics' RT-DETR: [queries, 6], as centre and size in fractions, score and class."""

from collections.abc import Mapping
from typing import ClassVar

from lookonce_models.card import Card
from lookonce_models.families.family import Evidence, Family, only_output
from lookonce_models.families.graph import Graph
from lookonce_models.families.selection import Selection
from lookonce_models.postprocess.boxes import from_centres
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors


class UltralyticsRtDetr(Family):
    """Decodes boxes that the graph has chosen already."""

    name, hints, needs_nms = "rt-detr-ultralytics", ("rt-detr",), False
    card_fields: ClassVar[Mapping[str, object]] = {"resize": "stretch"}
    has_class_ids: ClassVar[bool] = True

    def recognise(self, graph: Graph) -> Evidence:
        if graph.shape[1] < 5 or not graph.has_fractions:
            return Evidence.AGAINST
        # The older form has six columns too, if it has two classes, but scores are not whole.
        has_class_ids = graph.shape[1] == 6 and not (only_output(graph.outputs)[:, 5] % 1).any()
        if has_class_ids != self.has_class_ids:
            return Evidence.AGAINST
        return Evidence.METADATA if graph.says_rt_detr else Evidence.NONE

    def count_classes(self, outputs: Tensors, card: Card) -> int | None:
        return None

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


FAMILIES = [UltralyticsRtDetr(), OlderUltralyticsRtDetr()]
