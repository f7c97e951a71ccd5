"""Draw random clutter, which stands in for ordinary photos when a run is given none.

Shapes whose sizes follow a power law, laid over one another, have the edges and the statistics
of a photo (Lee, Mumford and Huang, 2001), and surely hold none of the user's classes.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from lookonce_models.utils.arrays import Pixels

SHAPES, COLOURS, CORNERS = (30, 400), 6, 12
# As shares of the image's side.
MIN_RADIUS, MAX_RADIUS = 0.01, 0.5
# How many spots of shading fit across the image, in each layer of it.
SHADING_SPOTS, MAX_SHADING = (8, 32, 128), 15


def clutter(size: int, random: np.random.Generator) -> Pixels:
    count = int(random.integers(*SHAPES))
    greys = random.uniform(20, 235, (COLOURS, 1))
    palette = random.normal(greys, random.uniform(5, 60), (COLOURS, 3))
    colours = random.choice(palette, count) + random.normal(0, 20, (count, 1))
    canvas = np.full((size, size, 3), palette[0], np.float32)
    for outline, colour in zip(_outlines(count, random) * size, colours.tolist(), strict=True):
        cv2.fillPoly(canvas, [outline.astype(np.int32)], colour)
    for spots in SHADING_SPOTS:
        shading = random.normal(0, random.uniform(0, MAX_SHADING), (spots, spots, 1))
        canvas += cv2.resize(shading.astype(np.float32), (size, size))[..., None]
    return cv2.GaussianBlur(canvas, (0, 0), 0.8).clip(0, 255).astype(np.uint8)


def _outlines(count: int, random: np.random.Generator) -> NDArray[np.float64]:
    """Uneven polygons, the largest first, as [count, CORNERS, 2] in fractions of the image."""
    radii = MIN_RADIUS / np.sort(random.uniform(MIN_RADIUS / MAX_RADIUS, 1, count))
    angles = np.sort(random.uniform(0, 2 * np.pi, (count, CORNERS)))
    ring = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    ring *= random.uniform(0.7, 1.3, (count, CORNERS, 1))
    stretched = ring @ random.normal(0, 0.7, (count, 2, 2))
    return np.asarray(random.random((count, 1, 2)) + radii[:, None, None] * stretched)
