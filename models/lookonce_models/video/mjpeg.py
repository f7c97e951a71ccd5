"""Find the pictures in an MJPEG stream, whatever its parts say of themselves."""

import re
from collections.abc import Iterable, Iterator
from time import monotonic

from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.video.locations import SECONDS_UNTIL_STALLED

MAX_PART_BYTES = 32 * 2**20
JPEG_START = b"\xff\xd8\xff"
LENGTH = re.compile(rb"content-length: *(\d{1,20})", re.IGNORECASE)
# Cameras often use another boundary than the one that they declare.
BOUNDARY = re.compile(
    rb"--[ -~]{0,80}\r?\n(?:[\w-]{1,40}:[ -~]{0,100}\r?\n){0,5}?(?:(?:content|x)-|\r?\n\xff\xd8)",
    re.IGNORECASE,
)
MAX_BOUNDARY_BYTES = 1000
HEAD = b"--part\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"


def tidied(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same stream in the one form that FFmpeg accepts, which sets no limit on a part."""
    data, searched, due = bytearray(), 0, monotonic() + SECONDS_UNTIL_STALLED
    for chunk in chunks:
        data += chunk
        while picture := _first_picture(data, searched):
            yield HEAD % (picture.stop - picture.start) + data[picture] + b"\r\n"
            del data[: picture.stop]
            searched, due = 0, monotonic() + SECONDS_UNTIL_STALLED
        searched = max(0, len(data) - MAX_BOUNDARY_BYTES)
        if len(data) > MAX_PART_BYTES:
            raise TooLargeError(f"a part of its stream has over {MAX_PART_BYTES:,} bytes")
        if monotonic() > due:  # FFmpeg's own limit cannot interrupt a read of ours.
            raise ImageError(f"no picture came for {SECONDS_UNTIL_STALLED:g} s")


def _first_picture(data: bytearray, searched: int) -> slice | None:
    """Where it lies, once it is whole. No boundary follows its start before `searched`."""
    if (start := data.find(JPEG_START)) < 0:
        return None
    if boundary := BOUNDARY.search(data, max(start, searched)):
        return slice(start, boundary.start())
    length = int((LENGTH.findall(data, 0, start) or [0])[-1])
    return slice(start, start + length) if 0 < length <= len(data) - start else None
