import struct

import pytest
from PIL import ImageOps

from lookonce_models.imaging import decoding
from lookonce_models.imaging.decoding import decode, open_file
from tests.models.image_files import error_of, saved
from tests.support import exif


def with_crop(image, terms, orientation=1):
    """An AVIF whose profile's box, which is as long as a crop's, is turned into one."""
    data = bytearray(saved(image, "AVIF", icc_profile=bytes(28), exif=exif(orientation)))
    at = data.index(b"colrprof")
    data[at : at + 36] = b"clap" + struct.pack(">8i", *terms)
    # A crop must be marked as essential.
    links = data.index(b"ipma") + 15
    data[links + 3] |= 0x80
    return bytes(data)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_avif_is_cropped_and_then_turned(cat, orientation):
    image = cat.resize((96, 64))
    data = with_crop(image, (60, 1, 80, 2, -8, 1, 4, 1), orientation)
    shown = image.crop((10, 16, 70, 56))
    shown.info["exif"] = exif(orientation)
    shown = ImageOps.exif_transpose(shown)
    decoded = decode(data)
    assert (decoded.width, decoded.height) == shown.size
    assert error_of(decoded.pixels, shown) < 4
    header = open_file(data)
    assert header.size == (60, 40)


def test_a_crop_does_not_let_a_huge_image_skip_its_turn(cat, monkeypatch):
    monkeypatch.setattr(decoding, "HUGE", 1000)
    assert open_file(with_crop(cat.resize((96, 64)), (2, 1, 2, 1, 0, 1, 0, 1))).is_huge


@pytest.mark.parametrize("terms", [(60, 0, 40, 1, 0, 1, 0, 1), (600, 1, 40, 1, 0, 1, 0, 1)])
def test_an_invalid_crop_is_ignored(cat, terms):
    image = cat.resize((96, 64))
    assert error_of(decode(with_crop(image, terms)).pixels, image) < 4


@pytest.mark.parametrize("kind", ["AVIF", "HEIF"])
@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("axis", range(2))
def test_an_image_is_rotated_anticlockwise_and_then_mirrored(cat, kind, quarters, axis):
    image = cat.resize((96, 64))
    data = bytearray(saved(image, kind, exif=exif(5)))
    data[data.index(b"irot") + 4], data[data.index(b"imir") + 4] = quarters, axis
    shown = (ImageOps.mirror if axis else ImageOps.flip)(image.rotate(90 * quarters, expand=True))
    assert error_of(decode(bytes(data)).pixels, shown) < 4
