"""Open a PNG, having checked that it is whole.

Pillow gets only the chunks that make the first image. Its limit on the others is too low for
real profiles, and can be changed only for the whole process.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from PIL.PngImagePlugin import PngImageFile

from lookonce_models.imaging.formats import MAX_PROFILE_BYTES, check_size, limited

SIGNATURE = b"\x89PNG\r\n\x1a\n"
CHUNK, SIZE = struct.Struct(">I4s"), struct.Struct(">16xII")
FOR_PILLOW = {b"IHDR", b"PLTE", b"tRNS", b"gAMA", b"cHRM", b"sRGB", b"eXIf", b"IDAT", b"IEND"}
# The texts that can hold an orientation, and Pillow's names for them.
TEXTS = {b"XML:com.adobe.xmp": "xmp", b"exif": "exif", b"Raw profile type exif": "raw exif"}


def open_png(data: bytes, max_pixels: int) -> PngImageFile:
    check_size(SIZE.unpack_from(data), "PNG", max_pixels)
    kept, metadata = io.BytesIO(), {}
    kept.write(SIGNATURE)
    for kind, chunk in limited(_chunks(data), "PNG chunks"):
        body = chunk[CHUNK.size : -4]
        if kind in FOR_PILLOW:
            # Pillow skips the pixels' checksums.
            if kind != b"IEND" and zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
                raise ValueError(f"the checksum of its {kind.decode()} chunk is wrong")
            kept.write(chunk)
        elif kind in (b"iCCP", b"cICP"):
            metadata["icc_profile" if kind == b"iCCP" else "cicp"] = kind, body
        elif kind in (b"tEXt", b"zTXt", b"iTXt") and (name := TEXTS.get(_keyword(body))):
            metadata[name] = kind, body
    kept.seek(0)
    image = PngImageFile(kept)
    for name, (kind, body) in metadata.items():
        with suppress(zlib.error, ValueError):  # Viewers ignore broken metadata.
            content = _content(kind, bytes(body))
            if name == "raw exif":
                image.info.setdefault("exif", bytes.fromhex(content.decode().split("\n", 3)[-1]))
            else:
                image.info.setdefault(name, content)
    return image


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    at, kind, view = len(SIGNATURE), b"", memoryview(data)
    while kind != b"IEND":
        length, kind = CHUNK.unpack_from(data, at) if at + CHUNK.size <= len(data) else (0, b"")
        if not kind.isalnum():
            raise ValueError("it has no last chunk")
        end = at + CHUNK.size + length + 4
        yield kind, view[at:end]
        at = end


def _keyword(body: memoryview) -> bytes:
    return bytes(body[:80]).partition(b"\0")[0]


def _content(kind: bytes, body: bytes) -> bytes:
    if kind == b"cICP":
        return body
    _, content = body.split(b"\0", 1)
    if kind == b"tEXt":
        return content
    if kind == b"iTXt":
        _language, _keyword, text = content[2:].split(b"\0", 2)
        return _inflated(text) if content[0] else text
    return _inflated(content[1:])


def _inflated(data: bytes) -> bytes:
    """One byte past the limit shows that a profile is too large. A text is just cut there."""
    return zlib.decompressobj().decompress(data, MAX_PROFILE_BYTES + 1)
