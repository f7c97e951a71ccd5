"""Open an AVIF or a HEIC, which share a container, and read the boxes that Pillow leaves out."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress

import pillow_heif
from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile
from PIL.ImageFile import ImageFile

from lookonce_models.formats import MAX_PARTS, Size, check_count, check_size, limited

BOX, SIZE, APERTURE = struct.Struct(">I4s"), struct.Struct(">4xII"), struct.Struct(">IIIIiIiI")
NOTHING = memoryview(b"")

Box = tuple[bytes, memoryview]
Crop = tuple[int, int, int, int]

pillow_heif.register_heif_opener(thumbnails=False)


class CroppedAvif(AvifImageFile):
    """libavif leaves the crop, which comes before any turn, to its caller. Pillow skips it."""

    def __init__(self, data: bytes, aperture: memoryview) -> None:
        super().__init__(io.BytesIO(data))
        self._stored_size = self.size
        left, top, right, bottom = self._box = _crop(aperture, self.size)
        self._size = right - left, bottom - top

    def load(self) -> "Image.core.PixelAccess | None":
        if self.tile:
            self._size = self._stored_size
            super().load()
            self.im = self.im.crop(self._box)
            self._size = self.im.size
        return super().load()


def open_heif(data: bytes, max_pixels: int) -> ImageFile:
    top = dict(_boxes(memoryview(data)))
    brands = bytes(top.get(b"ftyp", b"")[:256])
    is_avif = b"avif" in brands or b"avis" in brands
    meta = dict(_boxes(top.get(b"meta", NOTHING)[4:]))
    groups = dict(_boxes(meta.get(b"iprp", NOTHING)))
    properties = list(_boxes(groups.get(b"ipco", NOTHING)))
    for kind, body in properties:
        if kind == b"ispe":  # Tiles and alpha planes have sizes of their own.
            check_size(SIZE.unpack_from(body), "AVIF" if is_avif else "HEIF", max_pixels)
    if not is_avif:
        heic: ImageFile = pillow_heif.HeifImageFile(io.BytesIO(data))
        return heic

    primary = int.from_bytes(meta.get(b"pitm", b"")[4:8])
    links = limited(_links(groups[b"ipma"]), "properties") if b"ipma" in groups else ()
    own = [properties[number - 1] for item, number in links if item == primary and number]
    aperture = dict(own).get(b"clap")
    image = CroppedAvif(data, aperture) if aperture else AvifImageFile(io.BytesIO(data))
    image.info.pop("xmp", None)  # Only the container's boxes may turn the picture.
    for kind, body in own:
        if kind == b"colr" and body[:4] == b"nclx" and "icc_profile" not in image.info:
            image.info["cicp"] = bytes(body[5:8:2])
    return image


def _boxes(data: memoryview) -> Iterator[Box]:
    at = count = 0
    while at + BOX.size <= len(data):
        (length, kind), start = BOX.unpack_from(data, at), at + BOX.size
        if length == 1:
            length, start = int.from_bytes(data[start : start + 8]), start + 8
        at, count = max(start, at + length) if length else len(data), count + 1
        check_count(count, MAX_PARTS, "boxes")
        yield kind, data[start:at]


def _links(body: memoryview) -> Iterator[tuple[int, int]]:
    """An item's id and the number of one of its properties, which counts from 1."""
    id_bytes, index_bytes = 4 if body[0] else 2, 1 + (body[3] & 1)
    at = 8
    for _ in limited(range(int.from_bytes(body[4:8])), "items"):
        item, count = int.from_bytes(body[at : at + id_bytes]), body[at + id_bytes]
        at += id_bytes + 1
        for _ in range(count):
            # The top bit says whether the property is essential.
            number = int.from_bytes(body[at : at + index_bytes]) % 2 ** (8 * index_bytes - 1)
            at += index_bytes
            yield item, number


def _crop(aperture: memoryview, size: Size) -> Crop:
    """Four fractions give its size and how far it is off centre. Viewers ignore an invalid one."""
    with suppress(struct.error, ZeroDivisionError):
        terms = APERTURE.unpack_from(aperture)
        width, height, right, down = (terms[at] / terms[at + 1] for at in (0, 2, 4, 6))
        left, top = int((size[0] - width) / 2 + right), int((size[1] - height) / 2 + down)
        box = left, top, left + round(width), top + round(height)
        if 0 <= left < box[2] <= size[0] and 0 <= top < box[3] <= size[1]:
            return box
    return 0, 0, *size
