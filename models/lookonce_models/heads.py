"""Turn a network's output tensor into candidate boxes."""

import numpy as np

from lookonce_models.arrays import Floats
from lookonce_models.detections import Detections


def grid_scores(grid: Floats, boxes: int) -> Floats:
    """Confidence × class probability, as [S, S, B, C]."""
    return grid[:, :, 4 : 5 * boxes : 5, None] * grid[:, :, None, 5 * boxes :]


def decode_grid(grid: Floats, boxes: int, confidence: float) -> Detections:
    """Decode a YOLOv1 [S, S, 5B + C] tensor into boxes in fractions of the picture.

    A box is a candidate for every class whose score reaches `confidence`.
    """
    scores = grid_scores(grid, boxes)
    row, column, box, class_id = np.nonzero(scores >= confidence)

    chosen = grid[..., : 5 * boxes].reshape(*scores.shape[:3], 5)[row, column, box]
    centre = (chosen[:, :2] + np.stack([column, row], axis=1, dtype=np.float32)) / len(grid)
    half = chosen[:, 2:4] ** 2 / 2
    xyxy = np.concatenate([centre - half, centre + half], axis=1)
    # The paper's last layer is linear, so nothing else bounds its scores.
    return Detections(xyxy, np.minimum(scores[row, column, box, class_id], 1), class_id)
