"""Open a file with its format's reader, and check its size before any pixels are allocated.

`Image.open` cannot do this. Its pixel limit is one for the whole process, and is checked late.
"""

import io
import struct

from PIL.BmpImagePlugin import BmpImageFile
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import PREFIXES
from PIL.WebPImagePlugin import WebPImageFile

from lookonce_client.images import FORMATS
from lookonce_models.errors import ImageError
from lookonce_models.imaging.codecs import png
from lookonce_models.imaging.codecs.gif import open_gif
from lookonce_models.imaging.codecs.heif import open_heif
from lookonce_models.imaging.codecs.tiff import open_tiff
from lookonce_models.imaging.formats import Size, check_count, check_size

# Pillow unpacks these in Python, a pixel at a time.
MAX_RUN_LENGTH = 10_000_000
# Videos start with the same box, but another brand.
HEIF_BRANDS = (b"avi", b"hei", b"hev", b"mif", b"msf")


def open_image(data: bytes, max_pixels: int) -> ImageFile:
    image = _open(data, max_pixels)
    check_size(image.size, image.format or "", max_pixels)
    return image


def _open(data: bytes, max_pixels: int) -> ImageFile:
    if not data:
        raise ImageError("the image is empty")
    if data.startswith(png.SIGNATURE):
        return png.open_png(data, max_pixels)
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        check_size(_webp_size(data), "WEBP", max_pixels)
        return WebPImageFile(io.BytesIO(data))
    if data[4:8] == b"ftyp" and data[8:11] in HEIF_BRANDS:
        return open_heif(data, max_pixels)
    if data.startswith(b"BM"):
        return _open_bmp(data)
    if data.startswith(tuple(PREFIXES)):
        return open_tiff(data, max_pixels)
    if data.startswith((b"GIF87a", b"GIF89a")):
        return open_gif(data, max_pixels)
    raise ImageError(f"the data is not a readable image; expected one of {', '.join(FORMATS)}")


def _webp_size(data: bytes) -> Size:
    if data[12:16] == b"VP8X":
        return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    if data[12:16] == b"VP8L":
        bits = int.from_bytes(data[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF


def _open_bmp(data: bytes) -> ImageFile:
    image = BmpImageFile(io.BytesIO(data))
    if image.tile[0].codec_name == "bmp_rle":
        most = max(len(data), image.width * image.height)
        check_count(most, MAX_RUN_LENGTH, "pixels or bytes for run-length coding")
    if data[14] == 124 and data[70:74] == b"DEBM":  # The fifth version can hold a profile.
        start, length = struct.unpack_from("<II", data, 126)
        image.info["icc_profile"] = data[14 + start : 14 + start + length]
    return image
