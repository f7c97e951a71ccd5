"""Build image files that Pillow cannot write."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
from PIL import Image

from lookonce_models.imaging.codecs.jpeg import END, SCAN, START, packed, segments
from lookonce_models.imaging.decoding import open_any
from tests.support import encoded


def saved(image, kind, **options):
    if kind != "HEIF":
        return encoded(image, kind, **options)
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=95, **options)
    return file.getvalue()


def error_of(pixels, image):
    assert pixels.shape == (image.height, image.width, 3)
    return np.abs(pixels - np.float32(image.convert("RGB"))).mean()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def with_chunks(png, *chunks):
    return png[:33] + b"".join(chunks) + png[33:]


def deep_png(samples):
    height, width, channels = samples.shape
    header = struct.pack(">IIBB3x", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples), 1)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def tiff_with(tags, content=bytes(64)):
    """Grey, from pairs of a tag and its values. The content starts at byte 8."""
    entries, values = b"", content
    for tag, numbers in sorted([(258, [8]), (262, [1]), *tags], key=lambda pair: pair[0]):
        value = numbers[0] if len(numbers) == 1 else 8 + len(values)
        entries += struct.pack("<HHII", tag, 4, len(numbers), value)
        values += np.array(numbers, "<u4").tobytes()
    count = struct.pack("<H", len(entries) // 12)
    return b"II*\0" + struct.pack("<I", 8 + len(values)) + values + count + entries + bytes(4)


def flat_jpeg(size, sampling=(0x11, 0x11, 0x11), *, interleaved=True):
    """Mid-grey, in which each block is two zero bits."""
    width, height = size
    frame = struct.pack(">BHHB", 8, height, width, len(sampling))
    frame += b"".join(bytes([each, factors, 0]) for each, factors in enumerate(sampling, 1))
    head = START + packed(0xDB, b"\0" + b"\1" * 64) + packed(0xC0, frame)
    head += b"".join(packed(0xC4, bytes([table, 1]) + bytes(16)) for table in (0, 16))
    across, down = divmod(sampling[0], 16)
    units = -(-width // (8 * across)) * -(-height // (8 * down))
    everything = range(len(sampling))
    for scan in [everything] if interleaved else [[each] for each in everything]:
        blocks = units * sum((sampling[each] >> 4) * (sampling[each] & 15) for each in scan)
        tables = b"".join(bytes([each + 1, 0]) for each in scan)
        head += packed(SCAN, bytes([len(scan)]) + tables + b"\0\x3f\0") + bytes(-(-blocks // 4))
    return head + END


def with_scans(count, side=64):
    """A progressive JPEG whose last scan is repeated."""
    data = encoded(Image.new("L", (side, side)), progressive=True)
    scans = sum(marker == SCAN for _, marker, _ in segments(data))
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * (count - scans) + END


def icc_profile(space, tags, connection=b"XYZ ", kind=b"mntr"):
    tags = tags | {b"wtpt": xyz_tag((0.9642, 1, 0.8249))}
    table, content = b"", b""
    for name, tag in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(content), len(tag))
        content += tag + bytes(-len(tag) % 4)
    header = (
        struct.pack(">I4xI", 132 + len(table + content), 0x02100000) + kind + space + connection
    )
    header = (header + bytes(12) + b"acsp").ljust(68, b"\0") + tags[b"wtpt"][8:]
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + content


def xyz_tag(xyz):
    return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(each * 65536) for each in xyz))


def gamma_tag(gamma):
    return b"curv\0\0\0\0" + struct.pack(">IH", 1, round(gamma * 256))


def to_decoded(image, *limits, **named):
    return open_any(image, *limits, **named).decode()
