"""Geometry of boxes in xyxy form: left, top, right, bottom, along the last axis."""

import numpy as np

from lookonce_models.utils.arrays import Floats


def area(xyxy: Floats) -> Floats:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def pairwise_intersection(first: Floats, second: Floats) -> Floats:
    """The areas that [n, 4] and [m, 4] boxes share, as [n, m]."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    sides = np.maximum(bottom_right - top_left, 0)
    shared: Floats = sides[..., 0] * sides[..., 1]
    return shared


def pairwise_iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of [n, 4] and [m, 4] boxes, as [n, m]."""
    overlap = pairwise_intersection(first, second)
    union = np.maximum(area(first)[:, None] + area(second) - overlap, 1e-12)
    return np.asarray(overlap / union)


def clip(xyxy: Floats, width: float, height: float) -> Floats:
    clipped: Floats = np.minimum(np.maximum(xyxy, 0), corner(width, height))
    return clipped


def corner(x: float, y: float) -> Floats:
    """A point repeated to the shape of a box, to scale or shift boxes by."""
    return np.array([x, y, x, y], np.float32)


def from_centres(centre: Floats, size: Floats) -> Floats:
    """[n, 4] xyxy, from [n, 2] centres and sizes."""
    half = size / 2
    return np.concatenate([centre - half, centre + half], axis=1)
