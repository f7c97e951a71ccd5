import numpy as np
import pytest
from matplotlib import get_data_path
from PIL import Image

from lookonce import Detector
from lookonce_client.drawing import _open_with_pillow, draw
from lookonce_client.errors import ImageError, OptionError
from tests.models.image_files import to_decoded
from tests.models.test_heif import with_crop
from tests.models.test_profiles import PROPHOTO_ICC
from tests.support import encoded, exif, stored_as

NO_CHARACTER = "\U0010ffff"


def drawn(caption):
    return draw(np.zeros((40, 200, 3), np.uint8), [(caption, 0, (0, 20, 9, 39))]).tobytes()


def test_accents_greek_and_cyrillic_need_no_other_font():
    letters = "éßőłğệΩάЖїђ"
    assert len({drawn(each) for each in letters + NO_CHARACTER}) == len(letters) + 1
    assert drawn("e\N{COMBINING ACUTE ACCENT}") == drawn("é")


def test_other_scripts_take_the_font_that_is_set(monkeypatch):
    assert drawn("vélo ძ") == drawn("vélo ღ")
    monkeypatch.setenv("LOOKONCE_FONT", f"{get_data_path()}/fonts/ttf/DejaVuSans.ttf")
    assert drawn("vélo ძ") != drawn("vélo ღ")
    monkeypatch.setenv("LOOKONCE_FONT", __file__)
    with pytest.raises(OptionError, match="LOOKONCE_FONT: cannot use"):
        drawn("vélo")


def test_a_result_is_drawn_on_the_pixels_that_the_detector_saw(cat):
    detector = Detector(device="cpu")
    cropped = with_crop(cat.resize((96, 64)), (60, 1, 80, 2, -8, 1, 4, 1))
    without_end = encoded(cat)[:-2]
    for image in (cropped, without_end, encoded(cat, icc_profile=PROPHOTO_ICC)):
        drawn = detector.detect(image, confidence=1).draw(image)
        np.testing.assert_array_equal(drawn, to_decoded(image).pixels)


def test_the_client_alone_opens_the_picture_that_the_detector_saw(cat):
    clear = cat.convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 99, 99))
    images = [encoded(stored_as(cat, turn), exif=exif(turn)) for turn in range(1, 9)]
    images += [encoded(cat, kind) for kind in ("HEIF", "AVIF", "GIF")]
    images += [encoded(cat, exif=b"Exif\0\0broken"), encoded(cat.convert("CMYK"))]
    images += [encoded(np.uint16(cat.convert("L")) * 16 + 1, "PNG"), encoded(clear, "PNG")]
    images += [clear, np.asarray(clear), np.asarray(cat)[..., :1], np.asarray(cat)[..., ::-1]]
    for image in images:
        opened = np.int16(_open_with_pillow(image))
        np.testing.assert_allclose(opened, to_decoded(image).pixels, atol=4)


@pytest.mark.parametrize("is_alone", [False, True])
def test_the_callers_image_is_left_alone_and_a_bad_one_is_our_error(monkeypatch, is_alone):
    if is_alone:
        monkeypatch.setattr("lookonce_client.drawing.open_upright", _open_with_pillow)
    image = Image.new("RGB", (50, 50))
    assert draw(image, [("dog", 0, (5, 25, 40, 40))]).getbbox()
    assert image.getbbox() is None
    with pytest.raises(ImageError):
        draw(b"nonsense", [])
