import io

import numpy as np
import pytest
from PIL import Image

from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.imaging.formats import SUFFIXES
from lookonce_models.utils.files import files_under
from tests.models.image_files import to_decoded
from tests.support import encoded


def test_every_form_keeps_to_the_pixel_limit():
    image = Image.new("RGB", (20, 10))
    unread = Image.open(io.BytesIO(encoded(image, "PNG")))
    for each in (image, unread, np.asarray(image), np.asarray(image.convert("L"))):
        with pytest.raises(TooLargeError, match="20×10"):
            to_decoded(each, max_pixels=199)
        assert to_decoded(each, max_pixels=200).width == 20


@pytest.mark.parametrize("shape", [(4, 6, 1), (1, 6, 1), (4, 1, 1)])
def test_an_array_with_one_channel(shape):
    array = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    assert np.array_equal(to_decoded(array).pixels, array.repeat(3, axis=2))


def test_an_opened_file_is_checked_for_damage(cat):
    data = encoded(cat, progressive=True)
    with pytest.raises(ImageError):
        to_decoded(Image.open(io.BytesIO(data[:9000] + bytes(20_000) + data[29_000:])))


def test_the_chosen_frame_of_an_opened_file_is_used():
    black, white = (Image.new("L", (4, 4), level) for level in (0, 255))
    image = Image.open(io.BytesIO(encoded(black, "TIFF", save_all=True, append_images=[white])))
    image.seek(1)
    assert (to_decoded(image).pixels == 255).all()


def test_a_folder_scan_finds_the_names_that_cameras_give(tmp_path):
    names = ["a.HIF", "b.mpo", "c.jpe", "d.apng", "e.heics", "f.avifs"]
    for name in names:
        (tmp_path / name).touch()
    assert sorted(path.name for path in files_under(tmp_path, SUFFIXES)) == names
