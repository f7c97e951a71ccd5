import struct
import tracemalloc
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.imaging.decoding import decode
from lookonce_models.imaging.fitting import resize
from tests.models.image_files import error_of, saved
from tests.support import encoded, exif, stored_as

KINDS = ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF", "GIF"]


@pytest.fixture(scope="module")
def small(cat):
    return cat.resize((96, 64))


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_same_rgb_pixels(small, kind):
    assert error_of(decode(saved(small, kind)).pixels, small) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_ends_upright(small, kind, orientation):
    decoded = decode(saved(stored_as(small, orientation), kind, exif=exif(orientation)))
    assert (decoded.width, decoded.height) == small.size
    assert error_of(decoded.pixels, small) < 4


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "L", {}),
        ("JPEG", "RGB", {"exif": b"Exif\0\0nonsense"}),
        ("MPO", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
        ("GIF", "P", {"save_all": True, "append_images": [Image.new("RGB", (96, 64))]}),
        *[("PNG", mode, {}) for mode in ("P", "RGBA", "LA", "L", "1")],
        ("TIFF", "CMYK", {}),
    ],
)
def test_every_mode(small, kind, mode, options):
    image = small.convert(mode)
    assert error_of(decode(encoded(image, kind, **options)).pixels, image) < 4


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_16_bit_grey_is_scaled_and_not_turned_white(small, kind):
    grey = small.convert("L")
    assert error_of(decode(encoded(np.uint16(grey) * 257, kind)).pixels, grey) == 0


def test_transparent_parts_are_white():
    image = Image.new("RGBA", (4, 4), (9, 9, 9, 0))
    image.putpixel((0, 0), (9, 9, 9, 255))
    assert decode(encoded(image, "PNG")).pixels[0, :, 0].tolist() == [9, 255, 255, 255]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_half_written_file_is_an_error(small, kind, share):
    data = saved(small, kind)
    with pytest.raises(ImageError):
        decode(data[: int(share * len(data))])


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize("stray", [b"", b"\0\0"])
@pytest.mark.parametrize(
    "ending", [b"", b"\xff\xd9", bytes(50_000)], ids=["cut", "closed", "zeros"]
)
def test_a_half_written_jpeg_is_an_error_however_it_ends(small, mode, stray, ending):
    data = encoded(small.convert(mode)).replace(b"\xff\xda", stray + b"\xff\xda")
    with pytest.raises(ImageError, match="cut short"):
        decode(data[: len(data) * 2 // 3] + ending)


@pytest.mark.parametrize("kind", ["PPM", "ICO", "TGA", "EPS", "PDF"])
def test_other_formats_are_refused(small, kind):
    with pytest.raises(ImageError, match="expected one of JPEG, PNG"):
        decode(encoded(small, kind))


def test_the_pixel_limit_is_checked_on_the_header():
    data = bytearray(encoded(Image.new("L", (1, 1)), "PNG"))
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(TooLargeError, match="60000×60000"):
        decode(bytes(data))


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "RGB")])
def test_a_large_image_is_reduced_but_keeps_its_size(cat, kind, mode):
    decoded = decode(encoded(cat.resize((1600, 1200)).convert(mode), kind, compress_level=1), 192)
    assert (decoded.width, decoded.height) == (1600, 1200)
    assert error_of(decoded.pixels, cat.resize((200, 150))) < 4


@pytest.fixture(scope="module")
def files(small):
    return [saved(small.resize((24, 16)), kind, exif=exif(6)) for kind in KINDS]


@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=6))
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_an_image_or_one_of_our_errors(files, changes):
    for data in map(bytearray, files):
        for position, value in changes:
            data[position % len(data)] = value
        try:
            decoded = decode(bytes(data), max_pixels=1_000_000)
        except (ImageError, TooLargeError):
            continue
        assert decoded.pixels.shape == (decoded.height, decoded.width, 3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_a_file_of_full_length_that_ends_in_zeros_is_an_error(cat, kind):
    data = saved(cat.resize((150, 100)), kind)
    with pytest.raises(ImageError):
        decode(data[: len(data) // 2].ljust(len(data), b"\0"))


def test_a_heic_whose_metadata_type_is_not_text(small):
    data = saved(small, "HEIF", xmp=b"<x/>").replace(b"application/rdf", b"applic\xfftion/rdf")
    assert error_of(decode(data).pixels, small) < 4


def test_a_whole_grey_jpeg_with_stray_bytes_before_its_end():
    data = encoded(Image.new("RGB", (32, 32), (128, 128, 128)))
    assert (decode(data[:-2] + bytes(40) + data[-2:]).pixels == 128).all()


def test_deep_grey_with_a_transparent_value_or_inverted():
    deep = np.uint16([[0, 0x4000]])
    assert decode(encoded(deep, "PNG", transparency=0)).pixels[0, :, 0].tolist() == [255, 64]
    tag = struct.pack("<HHI", 262, 3, 1)
    inverted = encoded(deep, "TIFF").replace(tag + b"\1", tag + b"\0")
    assert decode(inverted).pixels[0, :, 0].tolist() == [255, 191]


@pytest.mark.parametrize("shape", [(65_535, 1), (1, 65_535)])
def test_a_thin_image_costs_no_more_than_its_pixels(shape):
    tracemalloc.start()
    assert resize(np.zeros((*shape, 3), np.uint8), 448, 448).shape == (448, 448, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    with pytest.raises(TooLargeError, match="65,535 a side"):
        decode(encoded(np.zeros([side + 1 for side in shape], np.uint8), "PNG"))


def test_formats_that_cost_more_memory_get_fewer_pixels(small):
    assert decode(saved(small, "PNG"), max_pixels=96 * 64).width == 96
    with pytest.raises(TooLargeError, match="limit for WEBP is 2,048"):
        decode(saved(small, "WEBP"), max_pixels=96 * 64)


@pytest.mark.parametrize(
    ("size", "decoded"), [((1920, 1080), 480), ((1280, 720), 640), ((4000, 500), 4000)]
)
def test_a_jpeg_keeps_the_detail_of_a_training_photo(size, decoded):
    assert decode(encoded(Image.new("RGB", size)), 448).pixels.shape[1] == decoded


@pytest.mark.parametrize("place", [b"\xff\xe0", b"\xff\xc0", b"\xff\xda"])
def test_exif_turns_a_jpeg_wherever_it_stands_in_the_header(small, place):
    plain, tags = encoded(small), exif(6)
    segment = b"\xff\xe1" + struct.pack(">H", len(tags) + 2) + tags
    assert decode(plain.replace(place, segment + place, 1)).pixels.shape == (96, 64, 3)


@given(st.lists(st.tuples(st.integers(2, 640), st.integers(0, 255)), max_size=4))
def test_a_damaged_jpeg_without_metadata_keeps_to_its_size_and_the_limit(small, changes):
    data = bytearray(encoded(small))
    for position, value in changes:
        data[position] = value
    with suppress(ImageError, TooLargeError):
        decoded = decode(bytes(data), max_pixels=10_000)
        assert decoded.pixels.shape == (decoded.height, decoded.width, 3)
        assert decoded.width * decoded.height <= 10_000
