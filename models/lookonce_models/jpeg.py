"""Decode a JPEG at a reduced scale, and refuse one that is half written."""

import io
import struct
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from lookonce_models.arrays import Pixels
from lookonce_models.colours import rgb_pixels

START, END = b"\xff\xd8", b"\xff\xd9"
BASELINE_FRAME, SCAN = 0xFFC0, 0xFFDA
# Tables, the restart interval, comments, and every application's data but EXIF and XMP.
SKIPPABLE = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, 0xFFE0, *range(0xFFE2, 0xFFF0)}
SEGMENT, FRAME = struct.Struct(">HH"), struct.Struct(">xHHB")
MOST_SEGMENTS = 16

Size = tuple[int, int]


def bare_size(data: bytes) -> Size | None:
    """The size of a baseline colour JPEG with nothing in it to turn it, as video frames are.

    Such a file needs nothing of Pillow, whose reading of a header costs a tenth of a small decode.
    """
    at, size = len(START), None
    with suppress(struct.error):
        for _ in range(MOST_SEGMENTS if data.startswith(START) else 0):
            marker, length = SEGMENT.unpack_from(data, at)
            if marker == SCAN:
                return size
            if marker == BASELINE_FRAME:
                height, width, channels = FRAME.unpack_from(data, at + SEGMENT.size)
                size = (width, height) if width and height and channels == 3 else None
            elif marker not in SKIPPABLE:
                break
            at += 2 + length
    return None


def jpeg_pixels(data: bytes, size: Size, reduction: int, is_cmyk: bool = False) -> Pixels:
    if is_cmyk:
        return _with_pillow(data, reduction)
    width, height = -(-size[0] // reduction), -(-size[1] // reduction)
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(data, min_width=width, min_height=height)
    except ValueError as error:
        if "premature end" in str(error).lower():
            raise
        # Stray bytes before the end marker come after the last block.
        return _with_pillow(data, reduction, is_whole="before marker 0xd9" in str(error))
    return pixels


def _with_pillow(data: bytes, reduction: int, is_whole: bool = False) -> Pixels:
    """Slower, but it knows CMYK's two conventions and tolerates cameras' stray bytes."""
    file = io.BytesIO(data)
    image = JpegImageFile(file)
    has_end = data.find(END, file.tell()) >= 0
    image.draft(None, (image.width // reduction or 1, image.height // reduction or 1))
    # It does not report missing blocks, but leaves them exactly mid-grey.
    if not has_end or (np.isin(image.getpixel((-1, -1)) or 0, (127, 128)).all() and not is_whole):
        raise ValueError("premature end of JPEG file")
    return rgb_pixels(image)
