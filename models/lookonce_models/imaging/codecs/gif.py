"""Open a GIF without allocating its pixels."""

import io
import struct
from collections.abc import Iterator

from PIL.GifImagePlugin import GifImageFile

from lookonce_models.imaging.formats import check_size, limited

SCREEN, FRAME = struct.Struct("<6xHHB2x"), struct.Struct("<xHHHH")
CONTROL, PROFILE = b"!\xf9", b"!\xff\x0bICCRGBG1012"


def open_gif(data: bytes, max_pixels: int) -> GifImageFile:
    """Open a copy of a GIF that has no disposal method, and a screen that holds the first frame.

    Pillow fills a canvas while it opens a GIF whose first frame is to be cleared afterwards.
    """
    width, height, flags = SCREEN.unpack_from(data)
    start = SCREEN.size + (6 << (flags & 7) if flags & 128 else 0)
    control, profile, at = b"", [], start
    for extension, block, end in limited(_blocks(data, start), "GIF blocks"):
        at = end
        if extension.startswith(CONTROL) and len(block) == 4:
            control = CONTROL + bytes([4, block[0] & 1, 0, 0, block[3], 0])
        elif extension == PROFILE:
            profile.append(block)
    left, top, across, down = FRAME.unpack_from(data, at)
    size = max(width, left + across), max(height, top + down)
    check_size(size, "GIF", max_pixels)
    screen = struct.pack("<HH", *size)
    image = GifImageFile(io.BytesIO(data[:6] + screen + data[10:start] + control + data[at:]))
    image.info["icc_profile"] = b"".join(profile[1:])
    return image


def _blocks(data: bytes, at: int) -> Iterator[tuple[bytes, bytes, int]]:
    """Up to the first frame: how each block's extension starts, its content, and where it ends."""
    while data[at] != ord(","):
        if data[at] == ord("!"):
            extension, at = data[at : at + len(PROFILE)], at + 2
            while length := data[at]:
                at += 1 + length
                yield extension, data[at - length : at], at
        at += 1
        yield b"", b"", at
