"""Find the pictures in an MJPEG stream, whatever its parts say of themselves."""

import re
from collections.abc import Iterable, Iterator

from lookonce_models.errors import TooLargeError

MAX_PART_BYTES = 32 * 2**20
JPEG_START = b"\xff\xd8\xff"
LENGTH = re.compile(rb"content-length: *(\d{1,20})", re.IGNORECASE)
# Cameras often use another boundary than the one that they declare.
BOUNDARY = re.compile(rb"--[ -~]{0,80}\r?\n(?:(?:content|x)-|\r?\n\xff\xd8)", re.IGNORECASE)
MAX_BOUNDARY_BYTES = 100
HEAD = b"--part\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"


def tidied(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same stream in the one form that FFmpeg accepts, which sets no limit on a part."""
    data, searched = bytearray(), 0
    for chunk in chunks:
        data += chunk
        while picture := _first_picture(data, searched):
            yield HEAD % (picture.stop - picture.start) + data[picture] + b"\r\n"
            del data[: picture.stop]
            searched = 0
        searched = max(0, len(data) - MAX_BOUNDARY_BYTES)
        if len(data) > MAX_PART_BYTES:
            raise TooLargeError(f"a part of its stream has over {MAX_PART_BYTES:,} bytes")


def _first_picture(data: bytearray, searched: int) -> slice | None:
    """Where it lies, once it is whole. No boundary follows its start before `searched`."""
    if (start := data.find(JPEG_START)) < 0:
        return None
    if boundary := BOUNDARY.search(data, max(start, searched)):
        return slice(start, boundary.start())
    length = int((LENGTH.findall(data, 0, start) or [0])[-1])
    return slice(start, start + length) if 0 < length <= len(data) - start else None
