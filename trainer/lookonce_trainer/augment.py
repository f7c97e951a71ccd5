"""Make varied training images: scale, shift, flip, colour jitter and mosaic."""

from collections.abc import Sequence

import cv2
import numpy as np

from lookonce_models.datasets import Sample
from lookonce_models.postprocess import boxes
from lookonce_models.utils.arrays import Floats, Pixels
from lookonce_trainer.grid import IGNORED

GREY = (114, 114, 114)
ZOOM = (0.75, 1.55)
MOSAIC_ZOOM = (0.6, 1.2)
STRETCH = 1.25
SHIFT = 0.1
HUE_DEGREES, SATURATION, EXPOSURE = 12, 1.5, 1.4
MIN_VISIBLE, MIN_PIXELS = 0.25, 6
# An empty crop's sides, as shares of its image's, and how many places are tried for one.
CROP_SIDES, CROP_TRIES = (0.2, 0.6), 20


def augment(
    samples: Sequence[Sample], size: int, random: np.random.Generator
) -> tuple[Pixels, Floats]:
    """Draw one sample, or a mosaic of four, on a square canvas.

    Returns the canvas and its objects as [n, 5]: xyxy in fractions of the canvas, then class.
    A region to ignore has the class `IGNORED`.
    """
    if len(samples) == 1:
        tiles, zoom = [(0, 0, size, size)], ZOOM
    else:
        x, y = (random.uniform(0.3, 0.7, 2) * size).astype(int)
        tiles = [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)]
        zoom = MOSAIC_ZOOM

    canvas = np.empty((size, size, 3), np.uint8)
    objects = []
    for sample, (left, top, right, bottom) in zip(samples, tiles, strict=True):
        extent = size * _log_uniform(*zoom, random)
        pixels, found = _place(sample, right - left, bottom - top, extent, random)
        canvas[top:bottom, left:right] = _jitter_colour(pixels, random)
        found[:, :4] = (found[:, :4] + boxes.corner(left, top)) / size
        objects.append(found)
    return canvas, np.concatenate(objects)


def empty_crop(sample: Sample, size: int, random: np.random.Generator) -> Pixels | None:
    """A part of the sample that touches no object, drawn at this size, if one is found."""
    sides = random.uniform(*CROP_SIDES, (CROP_TRIES, 2))
    origins = (1 - sides) * random.random((CROP_TRIES, 2))
    windows = np.hstack([origins, origins + sides]).astype(np.float32)
    marked = _marked_in(sample)[:, :4] / boxes.corner(sample.width, sample.height)
    empty = windows[~boxes.pairwise_iou(windows, marked).any(axis=1)]
    if not len(empty):
        return None
    source = sample.decode(at_least=2 * size).pixels
    left, top, right, bottom = (empty[0] * boxes.corner(*source.shape[1::-1])).astype(int)
    crop = cv2.resize(source[top : bottom + 1, left : right + 1], (size, size))
    return _jitter_colour(np.asarray(crop, np.uint8), random)


def _marked_in(sample: Sample) -> Floats:
    """The objects and the regions to ignore, as [n, 5]: xyxy in pixels, then class."""
    regions = ([*box, IGNORED] for _, box in sample.ignored)
    return np.vstack([np.column_stack([sample.xyxy, sample.class_id]), *regions], dtype=np.float32)


def _place(
    sample: Sample, width: int, height: int, extent: float, random: np.random.Generator
) -> tuple[Pixels, Floats]:
    """Show the sample, about `extent` pixels wide and high, through a width × height window."""
    window = np.array([width, height])
    stretch = _log_uniform(1 / STRETCH, STRETCH, random)
    drawn = extent * np.array([stretch, 1 / stretch]) ** 0.5
    origin = (window - drawn) * random.random(2) + window * random.uniform(-SHIFT, SHIFT, 2)
    if random.random() < 0.5:
        origin[0], drawn[0] = origin[0] + drawn[0], -drawn[0]

    source = sample.decode(at_least=round(extent)).pixels
    scale = drawn / source.shape[1::-1]
    # OpenCV maps the centres of pixels, where boxes measure from their edges.
    matrix = np.column_stack([np.diag(scale), origin + (scale - 1) / 2])
    pixels = cv2.warpAffine(source, matrix, (width, height), borderValue=GREY)

    marked = _marked_in(sample)
    corners = marked[:, :4].reshape(-1, 2, 2) / (sample.width, sample.height) * drawn + origin
    whole = np.sort(corners, axis=1).reshape(-1, 4).astype(np.float32)
    visible = boxes.clip(whole, width, height)
    keep = (boxes.area(visible) >= MIN_VISIBLE * boxes.area(whole)) | (marked[:, 4] == IGNORED)
    keep &= (visible[:, 2:] - visible[:, :2]).min(axis=1) >= MIN_PIXELS
    objects = np.column_stack([visible, marked[:, 4]]).astype(np.float32)
    return np.asarray(pixels, np.uint8), objects[keep]


def _jitter_colour(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """Turn the hue and scale saturation and exposure, all in one colour matrix."""
    angle = np.radians(random.uniform(-HUE_DEGREES, HUE_DEGREES))
    grey = np.full((3, 3), 1 / 3)
    quarter_turn = np.cross(np.eye(3), np.full(3, 3**-0.5))
    chroma = np.cos(angle) * (np.eye(3) - grey) + np.sin(angle) * quarter_turn
    saturation = _log_uniform(1 / SATURATION, SATURATION, random)
    exposure = _log_uniform(1 / EXPOSURE, EXPOSURE, random)
    return np.asarray(cv2.transform(pixels, exposure * (grey + saturation * chroma)), np.uint8)


def _log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
