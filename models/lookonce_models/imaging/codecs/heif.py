"""Open an AVIF or a HEIC, which share a container, and read the boxes that Pillow leaves out."""

import io
import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pillow_heif
from PIL.AvifImagePlugin import AvifImageFile
from PIL.ImageFile import ImageFile
from typing_extensions import override

from lookonce_models.imaging.formats import MAX_PARTS, Size, check_count, check_size, limited

SIZE, APERTURE = struct.Struct(">4xII"), struct.Struct(">IIIIiIiI")
# Beside the image there may be alpha, depth, a gain map, an animation and a thumbnail.
MAX_LAYERS, SPARE_PIXELS = 8, 2048**2
BOX, NOTHING = struct.Struct(">I4s"), memoryview(b"")
SEQUENCE_HEADER, MAX_AV1_HEADER_BYTES = 1, 512

Crop = tuple[int, int, int, int]
Box = tuple[bytes, memoryview]

pillow_heif.register_heif_opener(thumbnails=False)


class Avif(AvifImageFile):
    """An AVIF that is cropped before any turn. libavif leaves that to Pillow, which skips it."""

    def __init__(self, data: bytes, aperture: memoryview) -> None:
        super().__init__(io.BytesIO(data))
        self.info.pop("xmp", None)  # Only the container's boxes may turn the image.
        self.stored_size = self.size
        left, top, right, bottom = self._box = _crop(aperture, self.size)
        self._size = right - left, bottom - top

    @override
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


class Numbers:
    """Takes big-endian numbers from the front of a box, after its version and flags."""

    def __init__(self, body: memoryview) -> None:
        self._body, self._at = body, 0
        self.version, self.flags = self.take(1), self.take(3)

    def take(self, length: int) -> int:
        self._at += length
        return int.from_bytes(self._body[self._at - length : self._at])


def boxes(data: memoryview) -> Iterator[Box]:
    at = count = 0
    while at + BOX.size <= len(data):
        (length, kind), start = BOX.unpack_from(data, at), at + BOX.size
        if length == 1:
            length, start = int.from_bytes(data[start : start + 8]), start + 8
        at, count = max(start, at + length) if length else len(data), count + 1
        check_count(count, MAX_PARTS, "boxes")
        yield kind, data[start:at]


def find(data: memoryview, *path: bytes) -> memoryview:
    """The body of the box at this path of nested types, which is empty if there is none."""
    for kind in path:
        data = next((body for each, body in boxes(data) if each == kind), NOTHING)
    return data


def item_properties(meta: memoryview) -> Iterator[tuple[int, Box]]:
    """Each property of each item, with the item's id."""
    properties = list(boxes(find(meta, b"iprp", b"ipco")))
    links = (body for kind, body in boxes(find(meta, b"iprp")) if kind == b"ipma")
    for box in map(Numbers, limited(links, "lists of properties", 4)):
        length = 1 + (box.flags & 1)
        for _ in limited(range(box.take(4)), "items"):
            item = box.take(4 if box.version else 2)
            for _ in range(box.take(1)):
                # It counts from 1, and its top bit says whether the property is essential.
                number = box.take(length) % 2 ** (8 * length - 1)
                yield item, properties[number - 1] if number else (b"", NOTHING)


def item_extents(data: memoryview, meta: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each piece of each item's content, with the item's id."""
    box, inner = Numbers(find(meta, b"iloc")), find(meta, b"idat")
    offset_bytes, length_bytes, base_bytes, index_bytes = (
        half for _ in range(2) for half in divmod(box.take(1), 16)
    )
    id_bytes = 4 if box.version == 2 else 2
    for _ in limited(range(box.take(id_bytes)), "items"):
        item = box.take(id_bytes)
        source = inner if box.version and box.take(2) & 15 == 1 else data
        box.take(2)
        base = box.take(base_bytes)
        for _ in range(box.take(2)):
            box.take(index_bytes if box.version else 0)
            start = base + box.take(offset_bytes)
            yield item, source[start : start + box.take(length_bytes)]


def first_samples(data: memoryview) -> Iterator[memoryview]:
    """The first frame of each AV1 track of an animation."""
    tracks = (body for kind, body in boxes(find(data, b"moov")) if kind == b"trak")
    for track in limited(tracks, "tracks", 16):
        table = dict(boxes(find(track, b"mdia", b"minf", b"stbl")))
        if find(table.get(b"stsd", NOTHING)[8:], b"av01"):
            offset = table[b"stco"][8:12] if b"stco" in table else table[b"co64"][8:16]
            sizes, start = table[b"stsz"], int.from_bytes(offset)
            yield data[start : start + (int.from_bytes(sizes[4:8]) or int.from_bytes(sizes[12:16]))]


def coded_sizes(data: memoryview) -> Iterator[Size]:
    """The size that each AV1 unit (OBU) states, which may be far more than its file says.

    It is 0×0 for all but a sequence header.
    """
    at = 0
    while at < len(data):
        kind, is_extended, has_length = data[at] >> 3 & 15, data[at] >> 2 & 1, data[at] & 2
        at += 1 + is_extended
        length, at = _leb128(data, at) if has_length else (len(data), at)
        body = data[at : at + min(length, MAX_AV1_HEADER_BYTES)]
        yield _largest_frame(body) if kind == SEQUENCE_HEADER else (0, 0)
        at += length


def _leb128(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[start : start + 8]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise ValueError("an AV1 unit has no length")


def _largest_frame(header: memoryview) -> Size:
    """Section 5.5.1 of the AV1 specification, as far as the size."""
    number, left = int.from_bytes(header), 8 * len(header)

    def take(bits: int) -> int:
        nonlocal left
        left -= bits
        return number >> left & (1 << bits) - 1

    if take(5) & 1:  # A still image's short header, which has only a level.
        take(5)
    else:
        delay_bits = 0
        if take(1):  # Timing.
            take(64)
            if take(1):  # A number whose length is that of the zeros before it.
                take(next((zeros for zeros in range(32) if take(1)), 0))
            if take(1):  # A model of the decoder.
                delay_bits = take(5) + 1
                take(42)
        has_display_delay = take(1)
        for _ in range(take(5) + 1):  # Operating points.
            take(12)
            take(1 if take(5) > 7 else 0)
            take(2 * delay_bits + 1 if delay_bits and take(1) else 0)
            take(4 if has_display_delay and take(1) else 0)
    width_bits, height_bits = take(4) + 1, take(4) + 1
    return take(width_bits) + 1, take(height_bits) + 1
