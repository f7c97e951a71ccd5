"""Convert pixels to sRGB, which models are trained on, from the colour space that a file states."""

import io
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from lookonce_client.flattening import STRIP_ROWS
from lookonce_models.imaging import cicp
from lookonce_models.imaging.cicp import Conversion
from lookonce_models.imaging.formats import MAX_PROFILE_BYTES, check_count
from lookonce_models.utils.arrays import Pixels

MODES = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}
CICP_TAG = b"cicp\0\0\0\0"
# A profile that moves none of these colours by more than a few levels is treated as sRGB.
PROBE = np.array([list(product((0, 16, 64, 128, 192, 255), repeat=3))], np.uint8)
UNNOTICED = 3

# A Pillow image's `info`. Our readers add "cicp": a byte for the primaries, and one for the curve.
Info = Mapping[Any, Any]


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
    return (codes[0], codes[1]) if len(codes) >= 2 and codes[1] in (cicp.PQ, cicp.HLG) else None


def _from_codes(pixels: Pixels, primaries: int, curve: int) -> Conversion | None:
    if primaries not in cicp.PRIMARIES and curve not in cicp.CURVES:
        return None
    return cicp.conversion(cicp.PRIMARIES.get(primaries), cicp.CURVES.get(curve), int(pixels.max()))


def _from_png_chunks(info: Info) -> Conversion | None:
    """gAMA and cHRM, where they are far from sRGB's."""
    gamma = info.get("gamma")
    if "srgb" in info or not isinstance(gamma, float) or not 0.1 <= gamma <= 10:
        return None
    curve = None if 2 <= 1 / gamma <= 2.4 else partial(cicp.power, 1 / gamma)
    primaries = info.get("chromaticity", ())[2:]
    is_wide = len(primaries) == 6 and 0.02 < np.abs(np.subtract(primaries, cicp.SRGB)).max() < 0.3
    with suppress(np.linalg.LinAlgError):
        if curve or is_wide:
            return cicp.conversion(primaries if is_wide else None, curve, 255)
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
