"""YOLOv8, v9, 11 and 12: [4 + C, boxes], as centre, size and class scores."""

from lookonce_models.card import Card
from lookonce_models.families.family import Evidence, Family, only_output
from lookonce_models.families.graph import Graph
from lookonce_models.families.selection import Selection
from lookonce_models.postprocess.detections import Detections
from lookonce_models.utils.arrays import Tensors


class YoloV8(Family):
    """Decodes columns of boxes, one for each cell."""

    name, hints = "yolov8", ("yolov8", "yolov9", "yolo11", "yolov12")

    def recognise(self, graph: Graph) -> Evidence:
        return Evidence.SHAPE if graph.shape[1] in graph.cell_counts else Evidence.NONE

    def count_classes(self, outputs: Tensors, card: Card) -> int:
        return len(only_output(outputs)) - 4

    def decode(self, outputs: Tensors, card: Card, selection: Selection) -> Detections:
        columns = only_output(outputs)
        rows = columns[:, columns[4:].max(axis=0) >= selection.confidence].T
        return selection.from_scores(rows[:, :4], rows[:, 4:], card)


FAMILIES = [YoloV8()]
