import numpy as np
import pytest
from matplotlib import get_data_path
from PIL import Image

from lookonce_client.drawing import draw
from lookonce_client.errors import ImageError, OptionError
from tests.models.image_files import to_decoded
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


def test_the_picture_is_the_one_that_the_detector_saw(cat):
    clear = cat.convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 99, 99))
    images = [encoded(stored_as(cat, turn), exif=exif(turn)) for turn in range(1, 9)]
    images += [encoded(cat, kind) for kind in ("HEIF", "AVIF", "GIF")]
    images += [encoded(cat, exif=b"Exif\0\0broken"), encoded(cat.convert("CMYK"))]
    images += [encoded(np.uint16(cat.convert("L")) * 16 + 1, "PNG"), encoded(clear, "PNG")]
    images += [clear, np.asarray(clear), np.asarray(cat)[..., :1], np.asarray(cat)[..., ::-1]]
    for image in images:
        np.testing.assert_allclose(np.int16(draw(image, [])), to_decoded(image).pixels, atol=4)


def test_the_callers_image_is_left_alone_and_a_bad_one_is_our_error():
    image = Image.new("RGB", (50, 50))
    assert draw(image, [("dog", 0, (5, 25, 40, 40))]).getbbox()
    assert image.getbbox() is None
    with pytest.raises(ImageError):
        draw(b"nonsense", [])
