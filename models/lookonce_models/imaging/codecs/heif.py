"""Open an AVIF or a HEIC, which share a container, and read the boxes that Pillow leaves out."""

import io
import math
import struct
from collections import defaultdict
from contextlib import suppress
from typing import Any

import pillow_heif
from PIL.AvifImagePlugin import AvifImageFile
from PIL.ImageFile import ImageFile

from lookonce_models.imaging.codecs.av1 import coded_sizes
from lookonce_models.imaging.codecs.heif_boxes import (
    NOTHING,
    find,
    first_samples,
    item_extents,
    item_properties,
)
from lookonce_models.imaging.formats import Size, check_count, check_size, limited

SIZE, APERTURE = struct.Struct(">4xII"), struct.Struct(">IIIIiIiI")
# Beside the image there may be alpha, depth, a gain map, an animation and a thumbnail.
MAX_LAYERS, SPARE_PIXELS = 8, 2048**2

Crop = tuple[int, int, int, int]

pillow_heif.register_heif_opener(thumbnails=False)


class Avif(AvifImageFile):
    """An AVIF that is cropped before any turn. libavif leaves that to Pillow, which skips it."""

    def __init__(self, data: bytes, aperture: memoryview) -> None:
        super().__init__(io.BytesIO(data))
        self.info.pop("xmp", None)  # Only the container's boxes may turn the image.
        self.stored_size = self.size
        left, top, right, bottom = self._box = _crop(aperture, self.size)
        self._size = right - left, bottom - top

    def load(self) -> Any:
        if self.tile and self.size != self.stored_size:
            self._size = self.stored_size
            super().load()
            self.im = self.im.crop(self._box)
            self._size = self.im.size
        return super().load()


def open_heif(data: bytes, max_pixels: int) -> ImageFile:
    file = memoryview(data)
    brands, meta = bytes(find(file, b"ftyp")[:256]), find(file, b"meta")[4:]
    is_avif = b"avif" in brands or b"avis" in brands
    properties = list(limited(item_properties(meta), "properties"))
    for _, (kind, body) in properties:
        if kind == b"ispe":  # Tiles and alpha planes have sizes of their own.
            check_size(SIZE.unpack_from(body), "AVIF" if is_avif else "HEIF", max_pixels)
    if not is_avif:
        heic: ImageFile = pillow_heif.HeifImageFile(io.BytesIO(data))
        return heic

    primary = int.from_bytes(find(meta, b"pitm")[4:8])
    own = [box for item, box in properties if item == primary]
    image = Avif(data, dict(own).get(b"clap", NOTHING))
    for kind, body in own:
        if kind == b"colr" and bytes(body[:4]) == b"nclx" and "icc_profile" not in image.info:
            image.info["cicp"] = bytes(body[5:8:2])
    coded = {item for item, (kind, _) in properties if kind == b"av1C"}
    _check_coded([*_contents(file, meta, coded), *first_samples(file)], image, max_pixels)
    return image


def _contents(file: memoryview, meta: memoryview, items: set[int]) -> list[memoryview]:
    pieces = defaultdict(list)
    for item, extent in limited(item_extents(file, meta), "extents"):
        if item in items:
            pieces[item].append(extent)
    copied = sum(len(extent) for each in pieces.values() if len(each) > 1 for extent in each)
    check_count(copied, len(file), "bytes in its extents")
    return [memoryview(b"".join(each)) if len(each) > 1 else each[0] for each in pieces.values()]


def _check_coded(streams: list[memoryview], image: Avif, max_pixels: int) -> None:
    """Limit the coded sizes. libavif decodes any size and then scales it; libheif refuses."""
    sizes = list(limited((size for each in streams for size in coded_sizes(each)), "AV1 units"))
    check_size(max(sizes, key=math.prod, default=(0, 0)), "AVIF", max_pixels)
    most = MAX_LAYERS * math.prod(image.stored_size) + SPARE_PIXELS
    check_count(sum(map(math.prod, sizes)), most, "coded pixels")


def _crop(aperture: memoryview, size: Size) -> Crop:
    """The crop, from four fractions: its size and offset. Viewers ignore an invalid one."""
    with suppress(struct.error, ZeroDivisionError):
        terms = APERTURE.unpack_from(aperture)
        width, height, right, down = (terms[at] / terms[at + 1] for at in (0, 2, 4, 6))
        left, top = int((size[0] - width) / 2 + right), int((size[1] - height) / 2 + down)
        box = left, top, left + round(width), top + round(height)
        if 0 <= left < box[2] <= size[0] and 0 <= top < box[3] <= size[1]:
            return box
    return 0, 0, *size
