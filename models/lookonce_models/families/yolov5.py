"""YOLOv5, v6 and v7: [boxes, 5 + C], as centre, size, objectness and classes."""

from typing import ClassVar

from lookonce_models.card import Card
from lookonce_models.families.family import Evidence, Family, only_output
from lookonce_models.families.graph import Graph
from lookonce_models.families.selection import Selection
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors


class YoloV5(Family):
    """Decodes rows of boxes, three for each cell."""

    name = "yolov5"
    hints: ClassVar[tuple[str, ...]] = ("yolov5", "yolov6", "yolov7")

    def recognise(self, graph: Graph) -> Evidence:
        return Evidence.SHAPE if graph.shape[0] / 3 in graph.cell_counts else Evidence.NONE

    def count_classes(self, outputs: Tensors, card: Card) -> int:
        return len(only_output(outputs).T) - 5

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        rows = only_output(outputs)
        rows = rows[rows[:, 4] >= selection.confidence]
        return selection.from_scores(rows[:, :4], rows[:, 4:5] * rows[:, 5:], card)


class YoloV6(YoloV5):
    """Decodes rows of boxes, one for each cell."""

    name = "yolov6"
    hints: ClassVar[tuple[str, ...]] = ("yolov6", "yolov5")

    def recognise(self, graph: Graph) -> Evidence:
        if graph.shape[0] not in graph.cell_counts:
            return Evidence.NONE
        # Centres in pixels span the input. As offsets in cells, they would all be small.
        is_decoded = only_output(graph.outputs)[:, :2].max() >= graph.width / 4
        return Evidence.SHAPE if is_decoded else Evidence.NONE


FAMILIES = [YoloV5(), YoloV6()]
