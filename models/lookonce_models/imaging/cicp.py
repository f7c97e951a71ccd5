"""Convert to sRGB from primaries and a transfer curve, as numbered by ITU-T H.273 (CICP)."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from lookonce_models.utils.arrays import Pixels

Light = NDArray[np.float64]
Curve = Callable[[Light], Light]
Conversion = Callable[[Pixels], Pixels]
# The x and y of red, green and blue.
Primaries = tuple[float, ...]

SRGB = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
WHITE = (0.3127, 0.3290)
# Those of standard-definition video are left out, being close to sRGB's.
PRIMARIES = {9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046), 11: P3, 12: P3}
PQ, HLG = 16, 18
# Where ITU-R BT.2408 puts a white sheet of paper.
PQ_WHITE_NITS, HLG_WHITE = 203, 0.265
# Brighter light is compressed, if the image has any that is brighter than white.
KNEE = 0.5
STEPS = 4095


def power(exponent: float, signal: Light) -> Light:
    return signal**exponent


def _srgb(signal: Light) -> Light:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _pq(signal: Light) -> Light:
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return np.asarray(ratio ** (1 / 0.1593017578125) * 10_000 / PQ_WHITE_NITS)


def _hlg(signal: Light) -> Light:
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return (np.where(signal <= 0.5, signal**2 / 3, bright) / HLG_WHITE) ** 1.2


# Viewers treat the curves of ordinary video as sRGB's.
CURVES: dict[int, Curve] = {
    5: partial(power, 2.8),
    8: partial(power, 1.0),
    PQ: _pq,
    17: partial(power, 2.6),
    HLG: _hlg,
}
SIGNALS = np.arange(256, dtype=np.float64) / 255
TO_SRGB = np.interp(np.arange(STEPS + 1) / STEPS, _srgb(SIGNALS), np.arange(256)).round()


def conversion(primaries: Primaries | None, curve: Curve | None, peak: int) -> Conversion:
    """Make a function that converts pixels with these primaries and this curve to sRGB.

    `None` stands for sRGB's own. `peak` is the image's largest sample.
    """
    light = (curve or _srgb)(SIGNALS)
    table = (_compressed(light, light[peak]) * STEPS).astype(np.float32)
    matrix = np.linalg.solve(_to_xyz(SRGB), _to_xyz(primaries or SRGB))
    encoded = TO_SRGB.astype(np.uint8)

    def convert(pixels: Pixels) -> Pixels:
        steps = cv2.transform(cv2.LUT(pixels, table), matrix) + 0.5
        return encoded.take(steps.astype(np.int32), mode="clip")

    return convert


def _compressed(light: Light, peak: float) -> Light:
    """Reinhard's curve above the knee, which brings the peak to white."""
    over, top = np.maximum(light - KNEE, 0) / (1 - KNEE), (max(peak, 1) - KNEE) / (1 - KNEE)
    return np.minimum(light, KNEE) + (1 - KNEE) * over * (1 + over / top**2) / (1 + over)


def _to_xyz(primaries: Primaries) -> Light:
    x, y = np.reshape([*primaries, *WHITE], (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    return np.asarray(xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3] / WHITE[1]))
