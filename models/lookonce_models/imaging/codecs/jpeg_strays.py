"""Tell a camera's stray bytes in a JPEG's coded data from damage, which also leaves bytes over.

libjpeg's warning does not say where they are, and hides all later ones. So the file is decoded
strictly in pieces that end where stray bytes may be.
"""

import math
import re
import struct

import simplejpeg

from lookonce_models.imaging.codecs.jpeg_scans import MAX_STRAY_BYTES, Scan, check_strays, joined
from lookonce_models.imaging.codecs.jpeg_segments import (
    FRAMES,
    HUFFMAN,
    RESTART_INTERVAL,
    Header,
    packed,
)

STRAYS = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
RESTART = re.compile(rb"\xff([\xd0-\xd7])")
# The search is given up if it would take longer than decoding about this many pixels.
MAX_WORK = 400_000_000
WORK_PER_BYTE = 8
HOLE = bytes(2 * MAX_STRAY_BYTES)


def check_only_strays(scans: list[Scan], header: Header, warning: ValueError) -> None:
    """Raise, unless a few stray bytes here and there are all that is wrong."""
    found = STRAYS.search(str(warning))
    if not found:
        raise warning
    pieces = restart_intervals(scans[0], header) if header.has_one_scan else []
    if pieces:
        for piece in pieces:
            _count_strays([piece])
    elif found[2] == "d9":  # Nothing comes after the end marker.
        check_strays(int(found[1]))
    else:
        _check_work(len(scans), max(math.prod(header.size), WORK_PER_BYTE * len(joined(scans))))
        clean: list[Scan] = []
        for scan in scans:
            needed = len(scan.coded) - _count_strays([*clean, scan])
            clean.append(Scan(scan.head, scan.coded[:needed]))


def restart_intervals(scan: Scan, header: Header) -> list[Scan]:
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
    check_strays(sum(map(len, split[2 * count :])))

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


def has_hole(scan: Scan, header: Header) -> bool:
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
        simplejpeg.decode_jpeg(joined(scans), "gray", min_width=1, min_height=1)
    except ValueError as warning:
        found = STRAYS.search(str(warning))
        if not found or found[2] != "d9":
            raise
        check_strays(int(found[1]))
        return int(found[1])
    return 0


def _check_work(pieces: int, each: int) -> None:
    if pieces * each > MAX_WORK:
        raise ValueError("it has stray bytes, and too many parts to search for damage")
