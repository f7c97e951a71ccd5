"""Open a TIFF, having checked that its strips or tiles cost no more than its size says."""

import ctypes
import io
import math
import struct
from contextlib import suppress

from PIL import _imaging
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile
from typing_extensions import override

from lookonce_models.imaging.formats import MAX_PARTS, check_count, check_size

PLACES = (Tag.StripOffsets, Tag.StripByteCounts, Tag.TileOffsets, Tag.TileByteCounts)
LAYOUT = (Tag.ImageWidth, Tag.ImageLength, Tag.TileWidth, Tag.TileLength)
MAX_TAGS = 4096
# Tiles reach past the edges, and a small image may have one large tile.
SPARE_PIXELS = 4096**2
# Blank tiles may share their bytes.
MAX_SHARED_BYTES = 2**30

# libtiff prints its errors, which Pillow also raises, and Pillow has no switch for that. The
# function is found through Pillow's own module, unless libtiff is linked into it.
with suppress(OSError, AttributeError):
    ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(None)


class Tiff(TiffImageFile):
    @override
    def load_prepare(self) -> None:
        """Allocate the pixels without Pillow's limit, which is below a phone's largest photo."""
        if self._im is None:
            self.im = _imaging.new(self.mode, self._tile_size)
        super().load_prepare()


def open_tiff(data: bytes, max_pixels: int) -> TiffImageFile:
    _check_directory(data)
    image = Tiff(io.BytesIO(data))
    check_size(image.size, "TIFF", max_pixels)
    tags, pixels = image.tag_v2, math.prod(image.size)
    width, height = tags[Tag.ImageWidth], tags[Tag.ImageLength]
    across, down = tags.get(Tag.TileWidth) or 1, tags.get(Tag.TileLength) or 1
    covered = math.ceil(width / across) * across * math.ceil(height / down) * down
    check_count(covered, 2 * pixels + SPARE_PIXELS, "pixels in its tiles")
    stored = sum(tags.get(Tag.StripByteCounts, ())) + sum(tags.get(Tag.TileByteCounts, ()))
    check_count(stored, len(data) + MAX_SHARED_BYTES, "bytes in its strips or tiles")
    if not image.use_load_libtiff:
        _check_raw(image)
    return image


def _check_directory(data: bytes) -> None:
    """Check the tags before Pillow makes an object of each strip."""
    order = "<" if data.startswith(b"II") else ">"
    is_big = 43 in data[2:4]
    start, count, entry = ("8xQ", "Q", "HHQ8x") if is_big else ("4xI", "H", "HHI4x")
    (at,) = struct.unpack_from(order + start, data)
    (entries,) = struct.unpack_from(order + count, data, at)
    check_count(entries, MAX_TAGS, "TIFF tags")
    at, length = at + struct.calcsize(order + count), struct.calcsize(order + entry)
    seen = set()
    for index in range(entries):
        tag, _, values = struct.unpack_from(order + entry, data, at + index * length)
        if tag in PLACES:
            check_count(values, MAX_PARTS, "strips or tiles")
        if tag in LAYOUT and tag in seen:  # libtiff would take the first, and Pillow the last.
            raise ValueError("it states its size twice")
        seen.add(tag)


def _check_raw(image: TiffImageFile) -> None:
    """Check that uncompressed strips match the size: Pillow reads however many are listed."""
    boxes = [tile.extents for tile in image.tile if tile.extents]
    area = sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)
    if not 1 <= area / math.prod(image.size) <= 8:
        raise ValueError("its strips or tiles do not match its size")
    tags = image.tag_v2
    if tags.get(Tag.PlanarConfiguration) == 2 and tags.get(Tag.BitsPerSample, (1,))[0] == 16:
        # Pillow would read these planes as if they had 8 bits.
        depth = ";16L" if tags.prefix == b"II" else ";16B"
        image.tile = [
            tile._replace(args=(tile.args[0] + depth, *tile.args[1:]))
            for tile in image.tile
            if isinstance(tile.args, tuple)
        ]
