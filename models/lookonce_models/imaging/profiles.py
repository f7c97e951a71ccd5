"""Convert pixels to sRGB, which models are trained on, from the colour space that a file states.

That is an ICC profile, or primaries and a transfer curve as numbered by ITU-T H.273 (CICP).
"""

import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from lookonce_client.flattening import STRIP_ROWS
from lookonce_models.imaging.formats import MAX_PROFILE_BYTES, check_count
from lookonce_models.utils.arrays import Pixels

MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
CICP_TAG = b"cicp\0\0\0\0"
# A profile that moves none of these colours by more than a few levels is treated as sRGB.
PROBE = np.array([list(product((0, 16, 64, 128, 192, 255), repeat=3))], np.uint8)
UNNOTICED = 3

# A Pillow image's `info`. Our readers add "cicp": a byte for the primaries, and one for the curve.
Info = Mapping[Any, Any]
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


def to_srgb(pixels: Pixels, info: Info) -> Pixels:
    """Convert [h, w, 3] RGB or [h, w, 4] CMYK to sRGB. Like viewers, ignore an unusable profile."""
    profile = info.get("icc_profile")
    profile = profile if isinstance(profile, bytes) else b""
    check_count(len(profile), MAX_PROFILE_BYTES, "bytes in its colour profile")
    mode = MODES.get(profile[16:20])
    convert: Conversion | None
    if pixels.shape[2] == 4:
        convert = (_from_icc(profile) if mode == "CMYK" else None) or _from_plain_cmyk
    elif codes := _codes(info, profile):
        convert = _from_codes(pixels, *codes)
    elif mode == "RGB" or (mode == "L" and (pixels[..., :2] == pixels[..., 1:]).all()):
        convert = _from_icc(profile)
    else:
        convert = _from_png_chunks(info)
    if not convert:
        return pixels
    converted = np.empty((*pixels.shape[:2], 3), np.uint8)
    for top in range(0, len(pixels), STRIP_ROWS):
        converted[top : top + STRIP_ROWS] = convert(pixels[top : top + STRIP_ROWS])
    return converted


def _codes(info: Info, profile: bytes) -> tuple[int, int] | None:
    if nclx := info.get("nclx_profile"):
        return nclx["color_primaries"], nclx["transfer_characteristics"]
    codes = info.get("cicp")
    if isinstance(codes, bytes) and len(codes) >= 2:
        return codes[0], codes[1]
    # A profile's own curves cannot say where white is in an HDR image.
    codes = profile[:65_536].partition(CICP_TAG)[2]
    return (codes[0], codes[1]) if len(codes) >= 2 and codes[1] in (PQ, HLG) else None


def _from_codes(pixels: Pixels, primaries: int, curve: int) -> Conversion | None:
    if primaries not in PRIMARIES and curve not in CURVES:
        return None
    return _conversion(PRIMARIES.get(primaries), CURVES.get(curve), int(pixels.max()))


def _from_png_chunks(info: Info) -> Conversion | None:
    """gAMA and cHRM, where they are far from sRGB's."""
    gamma = info.get("gamma")
    if "srgb" in info or not isinstance(gamma, float) or not 0.1 <= gamma <= 10:
        return None
    curve = None if 2 <= 1 / gamma <= 2.4 else partial(_power, 1 / gamma)
    primaries = info.get("chromaticity", ())[2:]
    is_wide = len(primaries) == 6 and 0.02 < np.abs(np.subtract(primaries, SRGB)).max() < 0.3
    with suppress(np.linalg.LinAlgError):
        if curve or is_wide:
            return _conversion(primaries if is_wide else None, curve, 255)
    return None


def _from_plain_cmyk(pixels: Pixels) -> Pixels:
    return np.asarray(_image(pixels, "CMYK").convert("RGB"))


@lru_cache(maxsize=8)
def _from_icc(profile: bytes) -> Conversion | None:
    mode, srgb = MODES[profile[16:20]], ImageCms.createProfile("sRGB")
    # Optimised, a grey curve is sampled too coarsely for its shadows.
    flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=flags)
    except ImageCms.PyCMSError:
        return None

    def convert(pixels: Pixels) -> Pixels:
        return np.asarray(transform.apply(_image(pixels, mode)))

    if mode == "L":
        levels = np.arange(256, dtype=np.uint8)
        table = convert(levels[None])[0, :, 1]
        return None if _is_close(table, levels) else table.take
    return None if mode == "RGB" and _is_close(convert(PROBE), PROBE) else convert


def _is_close(first: Pixels, second: Pixels) -> bool:
    return bool(np.abs(first.astype(int) - second).max() <= UNNOTICED)


def _image(pixels: Pixels, mode: str) -> Image.Image:
    return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())


def _power(exponent: float, signal: Light) -> Light:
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
    5: partial(_power, 2.8),
    8: partial(_power, 1.0),
    PQ: _pq,
    17: partial(_power, 2.6),
    HLG: _hlg,
}
SIGNALS = np.arange(256, dtype=np.float64) / 255
TO_SRGB = np.interp(np.arange(STEPS + 1) / STEPS, _srgb(SIGNALS), np.arange(256)).round()


def _conversion(primaries: Primaries | None, curve: Curve | None, peak: int) -> Conversion:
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
