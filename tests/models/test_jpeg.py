import io
import re

import numpy as np
import pytest
from PIL import Image

from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.imaging.codecs.jpeg import END, SCAN, START, packed
from lookonce_models.imaging.decoding import decode
from tests.models.image_files import error_of, flat_jpeg
from tests.support import encoded

KINDS = {
    "baseline": ("RGB", {}),
    "grey": ("L", {"restart_marker_rows": 2}),
    "rows": ("RGB", {"restart_marker_rows": 1}),
    "blocks": ("RGB", {"restart_marker_blocks": 7}),
    "progressive": ("RGB", {"progressive": True}),
    "cmyk": ("CMYK", {}),
    "progressive cmyk": ("CMYK", {"progressive": True}),
    "ycck": ("CMYK", {"restart_marker_rows": 1}),
    "rare subsampling": ("CMYK", {"subsampling": 2}),
}


@pytest.fixture(scope="module", params=KINDS)
def clean(request, cat):
    mode, options = KINDS[request.param]
    data = encoded(cat.resize((300, 200)).convert(mode), **options)
    if request.param == "ycck":
        return data.replace(b"Adobe\0d\0\0\0\0\0", b"Adobe\0d\0\0\0\0\2")
    return data


def before(markers, data, stray):
    """Stray bytes of varying count, before each of these markers after the first scan's start."""
    head, start, rest = data.partition(b"\xff\xda")
    pattern = b"(?=\xff[" + markers + b"])"
    return head + start + re.sub(pattern, lambda found: stray[found.start() % 5 :], rest)


ODDITIES = {
    "none": lambda data: data,
    "no end": lambda data: data[:-2],
    "strays in the header": lambda data: data.replace(b"\xff\xda", b"\0\7\xff\xda"),
    "strays before the end": lambda data: data[:-2] + bytes(range(40)) + END,
    "zeros before restarts": lambda data: before(b"\xd0-\xd7", data, bytes(16)),
    "a few before restarts": lambda data: before(b"\xd0-\xd7", data, b"abcd"),
    "strays after scans": lambda data: before(b"\xc4\xda\xd9", data, b"stray bytes here"),
    "fill bytes": lambda data: before(b"\xd0-\xd9", data, b"\xff" * 99),
    "a video after it": lambda data: data + b"\0\0\0\x18ftypmp42" + b"\xff\xda\0\2" * 5000,
    "another image after it": lambda data: data + data,
    "an unknown version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "a wrong length": lambda data: START + packed(0xE5, b"") + bytes(500) + data[2:],
    "an empty range": lambda data: data.replace(b"\3\x11\0\x3f\0", b"\3\x11\0\0\0"),
}


def test_it_gives_pillows_pixels(clean):
    assert error_of(decode(clean).pixels, Image.open(io.BytesIO(clean))) < 0.5


@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_oddity_changes_no_pixel(clean, oddity):
    assert np.array_equal(decode(ODDITIES[oddity](clean)).pixels, decode(clean).pixels)


@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_oddity_hides_no_damage(clean, oddity):
    data, tenth = ODDITIES[oddity](clean), len(clean) // 10
    for start in range(tenth, 6 * tenth, tenth):
        for hole in (bytes(4 * tenth), b""):
            with pytest.raises(ImageError):
                decode(data[:start] + hole + data[start + 4 * tenth :])


@pytest.mark.parametrize("ending", [b"", END])
def test_a_file_that_lacks_its_last_blocks_is_an_error(clean, ending):
    with pytest.raises(ImageError):
        decode(clean[:-80] + ending)


@pytest.mark.parametrize("ending", [b"", END])
def test_a_progressive_file_that_ends_between_scans_is_an_error(cat, ending):
    data = encoded(cat, progressive=True)
    for found in list(re.finditer(b"\xff\xda", data))[1:]:
        with pytest.raises(ImageError, match="scans are missing"):
            decode(data[: found.start()] + ending)


def test_strays_do_not_hide_a_short_restart_interval(cat):
    data = before(b"\xd0-\xd7", encoded(cat, restart_marker_rows=1), bytes(16))
    at = data.rindex(b"\xff\xd3")
    with pytest.raises(ImageError, match="premature end"):
        decode(data[: at - 300] + data[at:])


def test_many_stray_bytes_are_damage(clean):
    with pytest.raises(ImageError, match="belong to no block"):
        decode(clean[:-2] + b"x" * 500 + END)


def test_zeros_that_code_a_flat_image_are_no_hole():
    progressive = encoded(Image.new("L", (512, 512), 128), progressive=True)
    for data in (flat_jpeg((512, 512)), progressive):
        assert (decode(data[:-2] + b"x" * 40 + END).pixels == 128).all()


def test_a_scan_for_each_component():
    data = flat_jpeg((64, 64), interleaved=False)
    assert (decode(data).pixels == 128).all()
    with pytest.raises(ImageError, match="scans are missing"):
        decode(data[: data.rindex(b"\xff\xda")] + END)


def test_a_lossless_file_is_not_scaled():
    frame = packed(0xC3, b"\x08\0\x40\0\x40\3" + b"R\x11\0G\x11\0B\x11\0")
    table, scan = packed(0xC4, b"\0\1" + bytes(16)), packed(SCAN, b"\3R\0G\0B\0\1\0\0")
    pixels = decode(START + frame + table + scan + bytes(64 * 64 * 3 // 8) + END, 8).pixels
    assert pixels.shape == (64, 64, 3)
    assert (pixels == 128).all()


def test_a_marker_without_a_length_hides_no_image_from_the_limit(cat):
    small = cat.resize((96, 64))
    # Taken for a length, the next marker would lead past the large image to the tiny one.
    large = encoded(small)[2:].ljust(0xFFE0, b"\0")
    with pytest.raises(TooLargeError, match="96×64"):
        decode(b"\xff\xd8\xff\xd0" + large + encoded(small.resize((8, 8)))[2:], max_pixels=100)
