"""Read a JPEG's segments as libjpeg does, to learn what it holds before it is decoded."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lookonce_models.imaging.formats import Size, limited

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
