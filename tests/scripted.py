"""Findings that a test writes out, in place of a model's."""

import numpy as np

from lookonce_client.results import Timing
from lookonce_models.findings import Findings
from lookonce_models.postprocess.detections import Detections


def frame(*objects, model="one", labels="xy"):
    """Each object is a class, where its 150 × 300 box stands in a picture of 1000², and a score."""
    boxes = [(kind, (x - 75, y - 300, x + 75, y), score) for kind, x, y, score in objects]
    return frame_of_boxes(*boxes, model=model, labels=labels)


def frame_of_boxes(*objects, model="one", labels="xy"):
    """Each object is a class, its xyxy in a picture of 1000², and a score."""
    detections = Detections(
        np.float32([xyxy for _, xyxy, _ in objects]).reshape(-1, 4),
        np.float32([score for *_, score in objects]),
        np.intp([class_id for class_id, *_ in objects]),
        data={"label": np.array([labels[class_id] for class_id, *_ in objects], object)},
    )
    return Findings(detections, (1000, 1000), "x", model, 1, dict.fromkeys(Timing.model_fields, 0))
