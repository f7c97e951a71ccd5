"""YOLOv10, YOLO26 end to end, and Ultralytics' `nms=True`: [boxes, 6], as xyxy, score and class."""

from lookonce_models.families.family import Evidence
from lookonce_models.families.graph import Graph
from lookonce_models.families.yolo9000 import Yolo9000


class YoloV10(Yolo9000):
    """Decodes boxes that the graph has chosen already."""

    name, hints, needs_nms = "yolov10", ("yolov10", "yolo26"), False

    def recognise(self, graph: Graph) -> Evidence:
        if graph.says_rt_detr:
            return Evidence.AGAINST
        if graph.has_fractions:  # It may be an RT-DETR that does not say so.
            return Evidence.NONE
        # Ultralytics' raw outputs have their boxes in columns, so rows of six are finished boxes.
        is_ultralytics = {"end2end", "args", "task"} & graph.metadata.keys()
        says_so = is_ultralytics or "YOLOv10" in graph.metadata.get("description", "")
        return Evidence.METADATA if graph.shape[1] == 6 and says_so else Evidence.NONE


FAMILIES = [YoloV10()]
