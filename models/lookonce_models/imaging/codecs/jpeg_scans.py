"""Split a JPEG into its scans, check that all are there, and mend harmless faults in its headers.

libjpeg reports only its first warning, so a harmless one would hide any damage after it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from lookonce_models.imaging.codecs.jpeg_segments import (
    ADOBE,
    BASELINE,
    END,
    EXTENDED,
    FRAMES,
    JFIF,
    LAST,
    METADATA,
    PROGRESSIVE,
    SCAN,
    START,
    Header,
    Segment,
    packed,
    segments,
)
from lookonce_models.imaging.formats import check_count

# Each is a pass over the whole image. Encoders write up to about 20.
MAX_SCANS = 100
MAX_STRAY_BYTES = 64
COEFFICIENTS = 64


class Scan(NamedTuple):
    head: bytes  # The segments since the last scan, and this one's own.
    coded: bytes

    def head_segments(self) -> list[Segment]:
        return list(segments(START + self.head))[:-1]


def whole_scans(data: bytes, header: Header) -> list[Scan]:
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
            check_strays(len(between))
        head.append(_mended(marker, body, header))
        previous, has_frame = marker, has_frame or marker in FRAMES
    return scans


def joined(scans: Iterable[Scan]) -> bytes:
    return b"".join([START, *(part for scan in scans for part in scan), END])


def check_strays(count: int) -> None:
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
