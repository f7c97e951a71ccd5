import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from lookonce_models.imaging.decoding import decode
from tests.models.image_files import deep_png, error_of, saved, to_decoded
from tests.support import encoded


def tiff(**options):
    def write(samples):
        file, planes = io.BytesIO(), options.get("planarconfig") and samples.shape[2] > 1
        layout = {"photometric": "rgb" if samples.shape[2] > 1 else "minisblack"}
        layout |= {"planarconfig": "separate" if planes else None}
        stored = np.moveaxis(samples, 2, 0) if planes else samples.squeeze()
        tifffile.imwrite(file, stored, **options | layout)
        return file.getvalue()

    return write


WRITERS = {
    "png": deep_png,
    "tiff": tiff(),
    "big-endian": tiff(byteorder=">"),
    "compressed": tiff(compression="zlib", predictor=True),
    "compressed big-endian tiles": tiff(compression="zlib", byteorder=">", tile=(32, 32)),
    "planes": tiff(planarconfig=True),
}


@pytest.fixture(scope="module")
def small(astronaut):
    return astronaut.resize((96, 64))


def widened(image, bits):
    return np.atleast_3d(np.asarray(image) / 255 * (2**bits - 1)).round().astype(np.uint16)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_any_depth_in_a_16_bit_file_gives_the_same_pixels(small, writer, mode, bits):
    image = small.convert(mode)
    assert error_of(decode(WRITERS[writer](widened(image, bits))).pixels, image) == 0


@pytest.mark.parametrize("mode", ["LA", "RGBA"])
@pytest.mark.parametrize("alpha", [0, 4095, 65_535])
def test_alpha_has_a_depth_of_its_own(small, mode, alpha):
    samples = widened(small.convert(mode), 12)
    samples[..., -1] = alpha
    assert error_of(decode(deep_png(samples)).pixels, small.convert(mode)) == 0


def test_compressed_planes_are_scaled_from_their_high_bytes(small):
    data = tiff(planarconfig=True, compression="zlib")(widened(small, 12))
    assert error_of(decode(data).pixels, small) < 5


def test_an_opened_image_is_scaled_too(small):
    image = Image.open(io.BytesIO(deep_png(widened(small, 12))))
    assert error_of(to_decoded(image).pixels, small) == 0


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_dark_full_range_image_is_not_ruined(small, mode):
    dark = small.convert(mode).point(lambda level: level // 6)
    assert error_of(decode(deep_png(widened(dark, 16))).pixels, dark) == 0
    # Fine steps cannot be told from 14 bits. They are brightened, but not clipped.
    fine = widened(small.convert(mode), 16) // 6
    assert np.abs(decode(deep_png(fine)).pixels - fine / 64).max() < 1
    fine[0] = 65_535  # A lamp.
    assert (decode(deep_png(fine)).pixels == fine >> 8).all()


@pytest.mark.parametrize(
    ("kind", "mode"), [("PNG", "RGBA"), ("PNG", "LA"), ("TIFF", "RGBA"), ("WEBP", "RGBA")]
)
def test_alpha_that_is_zero_everywhere_is_ignored(small, kind, mode):
    image = small.convert(mode)
    image.putalpha(0)
    options = {"exact": True, "lossless": True} if kind == "WEBP" else {}
    assert error_of(decode(saved(image, kind, **options)).pixels, image) == 0
    assert error_of(to_decoded(np.asarray(image.convert("RGBA"))).pixels, image) == 0


@pytest.mark.parametrize("bits", [10, 12])
def test_a_hot_pixel_does_not_decide_the_depth(small, bits):
    grey = np.asarray(small.convert("L"))
    deep = grey.astype(np.uint16) << bits - 8 | 1
    deep[0, 0] = 65_535
    for image in (encoded(deep, "PNG"), Image.fromarray(deep.astype(np.int32))):
        pixels = to_decoded(image).pixels[..., 0]
        assert (pixels[0, 0], pixels[1:].tolist()) == (255, grey[1:].tolist())
