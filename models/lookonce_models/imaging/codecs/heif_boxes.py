"""Read the boxes of an AVIF's or a HEIC's container."""

import struct
from collections.abc import Iterator

from lookonce_models.imaging.formats import MAX_PARTS, check_count, limited

BOX = struct.Struct(">I4s")
NOTHING = memoryview(b"")

Box = tuple[bytes, memoryview]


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
