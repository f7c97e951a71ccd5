"""Decode a JPEG at a reduced scale, and refuse one that is damaged or half written.

Its segments are read as libjpeg reads them. libjpeg reports only its first warning, and not where
the cause is. So harmless faults in the headers are mended first, lest they hide damage after them.
A camera's stray bytes are told from damage, which also leaves bytes over, by decoding the file
strictly in pieces that end where stray bytes may be.
"""

import io
import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from lookonce_models.imaging.formats import Size, check_count, limited
from lookonce_models.utils.arrays import Pixels

START, END = b"\xff\xd8", b"\xff\xd9"
BASELINE, EXTENDED, PROGRESSIVE = 0xC0, 0xC1, 0xC2
HUFFMAN, SCAN, RESTART_INTERVAL, LAST = 0xC4, 0xDA, 0xDD, 0xD9
JFIF, EXIF, PROFILE, ADOBE = 0xE0, 0xE1, 0xE2, 0xEE
FRAMES = {*range(0xC0, 0xD0)} - {HUFFMAN, 0xC8, 0xCC}
METADATA = {*range(0xE0, 0xF0), 0xFE}
EXIF_NAME, XMP_NAME = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
PROFILE_NAME = b"ICC_PROFILE\0"
# Any marker but a restart marker, which belongs to a scan's coded data.
MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
SEGMENT, FRAME = struct.Struct(">BBH"), struct.Struct(">xHHB")
# 100 MiB of metadata fill 1,600.
MAX_SEGMENTS = 4096
# libjpeg reads this far ahead. No block can be made of these bytes, whose bits are all ones.
LOOKAHEAD = b"\xff\0" * 8
# Each scan is a pass over the whole image. Encoders write up to about 20.
MAX_SCANS = 100
MAX_STRAY_BYTES = 64
COEFFICIENTS = 64
STRAYS = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
RESTART = re.compile(rb"\xff([\xd0-\xd7])")
# The search for strays is given up if it would take longer than decoding about this many pixels.
MAX_WORK = 400_000_000
WORK_PER_BYTE = 8
HOLE = bytes(2 * MAX_STRAY_BYTES)


class Segment(NamedTuple):
    before: bytes  # A scan's coded data, or else stray bytes.
    marker: int
    body: bytes


@dataclass(frozen=True, slots=True)
class Header:
    coding: int
    size: Size
    sampling: list[Size]  # For each component.
    is_interleaved: bool
    info: dict[str, bytes]  # Under Pillow's names.
    length: int

    @property
    def is_progressive(self) -> bool:
        return self.coding & 3 == 2

    @property
    def is_lossless(self) -> bool:
        return self.coding & 3 == 3

    @property
    def has_one_scan(self) -> bool:
        return self.is_interleaved and not self.is_progressive

    @property
    def unit(self) -> Size:
        """The pixels that are coded together, when all components are in one scan."""
        across, down = zip(*self.sampling, strict=True)
        return (8 * max(across), 8 * max(down)) if len(across) > 1 else (8, 8)


class Scan(NamedTuple):
    head: bytes  # The segments since the last scan, and this one's own.
    coded: bytes

    def head_segments(self) -> list[Segment]:
        return list(segments(START + self.head))[:-1]


def read_header(data: bytes) -> Header:
    frame, exif, profile, info, length = None, [], [], {}, len(START)
    for segment in segments(data):
        before, marker, body = segment
        length += len(before) + SEGMENT.size + len(body)
        if marker in FRAMES:
            frame = frame or segment
        elif marker == EXIF and body.startswith(EXIF_NAME):
            exif.append(body.removeprefix(EXIF_NAME))
        elif marker == EXIF and body.startswith(XMP_NAME):
            info["xmp"] = body
        elif marker == PROFILE and body.startswith(PROFILE_NAME):
            profile.append(body.removeprefix(PROFILE_NAME))
        elif marker == SCAN and frame:
            # Each part of a profile starts with its number and the count of parts.
            info["icc_profile"] = b"".join(part[2:] for part in sorted(profile))
            return _header(frame, segment, info | {"exif": b"".join(exif)}, length)
    raise ValueError("it ends before its pixels")


def _header(frame: Segment, scan: Segment, info: dict[str, bytes], length: int) -> Header:
    height, width, count = FRAME.unpack_from(frame.body)
    sampling = [divmod(factors, 16) for factors in frame.body[FRAME.size + 1 :: 3]]
    if not (width and height and len(sampling) == count in (1, 3, 4) and all(map(all, sampling))):
        raise ValueError("its frame header is invalid")
    return Header(
        frame.marker, (width, height), sampling, scan.body[:1] == bytes([count]), info, length
    )


def segments(data: bytes) -> Iterator[Segment]:
    """The segments up to the end marker. If that is missing, the last one's marker is 0."""
    return limited(_segments(data), "JPEG segments", MAX_SEGMENTS)


def _segments(data: bytes) -> Iterator[Segment]:
    at = len(START)
    while (found := MARKER.search(data, at)) and found[0] not in (START, END):
        start = found.end()
        end = start + max(2, int.from_bytes(data[start : start + 2]))
        yield Segment(data[at : found.start()], found[0][1], data[start + 2 : end])
        at = end
    marker = LAST if found and found[0] == END else 0
    yield Segment(data[at : found.start() if found else None], marker, b"")


def packed(marker: int, body: bytes) -> bytes:
    return SEGMENT.pack(0xFF, marker, len(body) + 2) + body


def jpeg_pixels(data: bytes, header: Header, reduction: int) -> Pixels:
    """Decode to RGB, or to CMYK if the file has four components."""
    if header.has_one_scan and data.find(HOLE, header.length) < 0:
        with suppress(ValueError):
            return _with_turbo(data, header, reduction)
    scans = _whole_scans(data, header)
    if any(_has_hole(scan, header) for scan in scans):
        raise ValueError("a part of it is all zeros")
    data = _joined(scans)
    try:
        return _with_turbo(data, header, reduction)
    except ValueError as warning:
        if "subsampling" in str(warning):
            return _with_pillow(scans, header, reduction)
        _check_only_strays(scans, header, warning)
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
    data = _joined(scans)
    if not header.has_one_scan:
        return _loaded(data, reduction)
    _restart_intervals(scans[0], header)  # This checks that none is missing.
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


def _whole_scans(data: bytes, header: Header) -> list[Scan]:
    """The file's scans, with mended headers. Raises if any is missing."""
    parts = list(segments(data))
    bodies = [body for _, marker, body in parts if marker == SCAN]
    check_count(len(bodies), MAX_SCANS, "JPEG scans")
    if not header.has_one_scan:
        _check_none_missing(bodies, header)
    # Only with Huffman coding can libjpeg tell that blocks are missing.
    if parts[-1].marker != LAST and header.coding not in (BASELINE, EXTENDED, PROGRESSIVE):
        raise ValueError("it has no end marker")

    head: list[bytes] = []
    scans, previous, has_frame = [], 0, False
    for before, marker, body in parts:
        between = before.rstrip(b"\xff")  # Any marker may be padded with these.
        if previous == SCAN:
            scans.append(Scan(b"".join(head), between))
            head = []
        elif has_frame:  # Earlier on, they are metadata whose length is stated wrongly.
            _check_strays(len(between))
        head.append(_mended(marker, body, header))
        previous, has_frame = marker, has_frame or marker in FRAMES
    return scans


def _joined(scans: Iterable[Scan]) -> bytes:
    return b"".join([START, *(part for scan in scans for part in scan), END])


def _check_strays(count: int) -> None:
    if count > MAX_STRAY_BYTES:
        raise ValueError(f"it has {count:,} bytes that belong to no block")


def _check_none_missing(bodies: list[bytes], header: Header) -> None:
    """Some scan must bring the last bit of each coefficient of each component."""
    finished = set()
    for body in bodies:
        first, last, bits = body[-3:] if header.is_progressive else (0, COEFFICIENTS - 1, 0)
        if bits & 15 == 0:
            components = body[1:-3:2][: len(header.sampling)]
            finished |= {(each, k) for each in components for k in range(first, last + 1)}
    if len(finished) < COEFFICIENTS * len(header.sampling):
        raise ValueError("some of its scans are missing")


def _mended(marker: int, body: bytes, header: Header) -> bytes:
    """The segment with the values that libjpeg would assume, or nothing if it is not needed."""
    if marker == SCAN and header.coding in (BASELINE, EXTENDED):
        return packed(marker, body[:-3] + bytes([0, COEFFICIENTS - 1, 0]))
    if marker == JFIF and body.startswith(b"JFIF\0"):
        return packed(marker, b"JFIF\0\1" + body[6:14])
    if marker == ADOBE and body.startswith(b"Adobe") and len(body) > 11:
        transform = body[11] and (2 if len(header.sampling) == 4 else 1)
        return packed(marker, body[:11] + bytes([transform]))
    return b"" if marker in METADATA else packed(marker, body)


def _check_only_strays(scans: list[Scan], header: Header, warning: ValueError) -> None:
    """Raise, unless a few stray bytes here and there are all that is wrong."""
    found = STRAYS.search(str(warning))
    if not found:
        raise warning
    pieces = _restart_intervals(scans[0], header) if header.has_one_scan else []
    if pieces:
        for piece in pieces:
            _count_strays([piece])
    elif found[2] == "d9":  # Nothing comes after the end marker.
        _check_strays(int(found[1]))
    else:
        _check_work(len(scans), max(math.prod(header.size), WORK_PER_BYTE * len(_joined(scans))))
        clean: list[Scan] = []
        for scan in scans:
            needed = len(scan.coded) - _count_strays([*clean, scan])
            clean.append(Scan(scan.head, scan.coded[:needed]))


def _restart_intervals(scan: Scan, header: Header) -> list[Scan]:
    """Each restart interval of a file's only scan, as a small image of its own."""
    head = scan.head_segments()
    step = int.from_bytes({marker: body for _, marker, body in head}.get(RESTART_INTERVAL, b""))
    if not step:
        return []
    (width, height), (across, down) = header.size, header.unit
    columns, rows = math.ceil(width / across), math.ceil(height / down)
    count = math.ceil(columns * rows / step)
    _check_work(count, WORK_PER_BYTE * len(scan.head))
    split = RESTART.split(scan.coded, count)
    if b"".join(split[1::2][: count - 1]) != bytes(0xD0 + n % 8 for n in range(count - 1)):
        raise ValueError("some of its restart markers are missing")
    _check_strays(sum(map(len, split[2 * count :])))

    def head_for(units: int) -> bytes:
        wide = math.gcd(units, columns)
        size = struct.pack(">HH", units // wide * down, wide * across)
        return b"".join(
            packed(marker, body[:1] + size + body[5:] if marker in FRAMES else body)
            for _, marker, body in head
        )

    last = columns * rows - step * (count - 1)
    heads = [head_for(min(step, columns * rows))] * (count - 1) + [head_for(last)]
    return list(map(Scan, heads, split[::2]))


def _has_hole(scan: Scan, header: Header) -> bool:
    """Whether the scan has a run of zeros that cannot be real data.

    Zeros decode as blocks, and by chance may leave only a few bytes over. They are real only in a
    flat area: in a progressive file's scans of DC coefficients, or with tables whose shortest code
    is the end of a block.
    """
    if HOLE not in scan.coded:
        return False
    if header.is_progressive:
        return scan.head[-3] > 0
    for _, marker, body in scan.head_segments():
        at = 0
        while marker == HUFFMAN and at + 17 < len(body):
            is_ac, first_symbol = body[at] & 16, body[at + 17]
            if is_ac and first_symbol:
                return True
            at += 17 + sum(body[at + 1 : at + 17])
    return False


def _count_strays(scans: list[Scan]) -> int:
    """Count the few stray bytes at the very end. Any other fault is raised."""
    try:
        simplejpeg.decode_jpeg(_joined(scans), "gray", min_width=1, min_height=1)
    except ValueError as warning:
        found = STRAYS.search(str(warning))
        if not found or found[2] != "d9":
            raise
        _check_strays(int(found[1]))
        return int(found[1])
    return 0


def _check_work(pieces: int, each: int) -> None:
    if pieces * each > MAX_WORK:
        raise ValueError("it has stray bytes, and too many parts to search for damage")
