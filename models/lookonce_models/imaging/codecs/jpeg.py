"""Decode a JPEG at a reduced scale, and refuse one that is damaged or half written."""

import io
import math
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from lookonce_models.imaging.codecs.jpeg_scans import MAX_STRAY_BYTES, Scan, joined, whole_scans
from lookonce_models.imaging.codecs.jpeg_segments import END, Header
from lookonce_models.imaging.codecs.jpeg_strays import (
    HOLE,
    check_only_strays,
    has_hole,
    restart_intervals,
)
from lookonce_models.utils.arrays import Pixels

# libjpeg reads this far ahead. No block can be made of these bytes, whose bits are all ones.
LOOKAHEAD = b"\xff\0" * 8


def jpeg_pixels(data: bytes, header: Header, reduction: int) -> Pixels:
    """Decode to RGB, or to CMYK if the file has four components."""
    if header.has_one_scan and data.find(HOLE, header.length) < 0:
        with suppress(ValueError):
            return _with_turbo(data, header, reduction)
    scans = whole_scans(data, header)
    if any(has_hole(scan, header) for scan in scans):
        raise ValueError("a part of it is all zeros")
    data = joined(scans)
    try:
        return _with_turbo(data, header, reduction)
    except ValueError as warning:
        if "subsampling" in str(warning):
            return _with_pillow(scans, header, reduction)
        check_only_strays(scans, header, warning)
    return _with_turbo(data, header, reduction, strict=False)


def _with_turbo(data: bytes, header: Header, reduction: int, *, strict: bool = True) -> Pixels:
    width, height = (math.ceil(side / reduction) for side in header.size)
    is_cmyk = len(header.sampling) == 4
    pixels: Pixels = simplejpeg.decode_jpeg(
        data, "cmyk" if is_cmyk else "rgb", min_width=width, min_height=height, strict=strict
    )
    # Adobe stores inks inverted, and all others follow.
    return np.invert(pixels, out=pixels) if is_cmyk else pixels


def memory_needed(header: Header, reduction: int) -> float:
    """The bytes that decoding takes. With several scans, it holds all coefficients at any scale."""
    pixels = math.prod(header.size)
    output = pixels / reduction**2 * max(3, len(header.sampling))
    if header.has_one_scan:
        return output
    samples = 64 * sum(map(math.prod, header.sampling)) / math.prod(header.unit)
    return output + 2 * pixels * min(samples, len(header.sampling))


def _with_pillow(scans: list[Scan], header: Header, reduction: int) -> Pixels:
    """For rare subsamplings. Pillow hides libjpeg's warnings, but does tell when data runs out."""
    data = joined(scans)
    if not header.has_one_scan:
        return _loaded(data, reduction)
    restart_intervals(scans[0], header)  # This checks that none is missing.
    data = data.removesuffix(END)
    if len(scans[0].coded) > MAX_STRAY_BYTES + len(LOOKAHEAD):
        with suppress(OSError):
            _loaded(data[: -MAX_STRAY_BYTES - len(LOOKAHEAD)], reduction)
            raise ValueError("it has bytes that belong to no block")
    return _loaded(data + LOOKAHEAD, reduction)


def _loaded(data: bytes, reduction: int) -> Pixels:
    image = JpegImageFile(io.BytesIO(data))
    image.draft(None, (image.width // reduction or 1, image.height // reduction or 1))
    return np.asarray(image)
