import struct
import zlib
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageCms

from lookonce_models.errors import TooLargeError
from lookonce_models.imaging.decoding import decode
from lookonce_models.imaging.formats import MAX_PROFILE_BYTES
from tests.models.image_files import (
    chunk,
    error_of,
    gamma_tag,
    icc_profile,
    saved,
    with_chunks,
    xyz_tag,
)

# From linear RGB to XYZ under D50, and from linear sRGB to others.
SRGB = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
PROPHOTO = np.array([[0.7977, 0.1352, 0.0313], [0.2880, 0.7119, 0.0001], [0, 0, 0.8249]])
TO_PRIMARIES = {
    1: np.eye(3),
    9: np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]),
    12: np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]),
}
PROPHOTO_ICC = icc_profile(
    b"RGB ",
    {name + b"XYZ": xyz_tag(xyz) for name, xyz in zip((b"r", b"g", b"b"), PROPHOTO.T, strict=True)}
    | {name: gamma_tag(1.8) for name in (b"rTRC", b"gTRC", b"bTRC")},
)


def pq(light):
    power = (light * 203 / 10_000) ** (2610 / 16384)
    return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)


def hlg(light):
    scene = light ** (1 / 1.2) * 0.265
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def srgb(light):
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


CURVES = {8: lambda light: light, 13: srgb, 16: pq, 18: hlg}


def stored(image, matrix, curve):
    signal = np.asarray(image.convert("RGB")) / 255
    light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return Image.fromarray(np.uint8((curve(light @ matrix.T) * 255).round().clip(0, 255)))


@pytest.fixture(scope="module")
def small(cat):
    return cat.resize((96, 64))


@pytest.fixture(scope="module")
def prophoto(small):
    return stored(small, np.linalg.solve(PROPHOTO, SRGB), lambda light: light ** (1 / 1.8))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
def test_a_profile_is_applied(small, prophoto, kind):
    assert error_of(np.asarray(prophoto), small) > 12
    assert error_of(decode(saved(prophoto, kind, icc_profile=PROPHOTO_ICC)).pixels, small) < 4


def test_a_profile_in_a_gif(small, prophoto):
    data = saved(prophoto, "GIF")
    blocks = [b"ICCRGBG1012", PROPHOTO_ICC[:200], PROPHOTO_ICC[200:], b""]
    extension = b"!\xff" + b"".join(bytes([len(block)]) + block for block in blocks)
    assert error_of(decode(data[:781] + extension + data[781:]).pixels, small) < 4


def test_a_profile_in_a_bmp(small, prophoto):
    data = saved(prophoto, "BMP")
    fifth = bytes(16) + b"DEBM" + bytes(52) + struct.pack("<III", len(data) + 70, 999, 0)
    data = data[:10] + struct.pack("<II", 138, 124) + data[18:54] + fifth + data[54:]
    assert error_of(decode(data + PROPHOTO_ICC).pixels, small) < 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_a_grey_profile(small, kind):
    grey, profile = small.convert("L"), icc_profile(b"GRAY", {b"kTRC": gamma_tag(1)})
    linear = stored(grey, np.eye(3), CURVES[8]).convert("L")
    assert error_of(decode(saved(linear, kind, icc_profile=profile)).pixels, grey) < 3


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_a_cmyk_profile(kind):
    # In this press, cyan ink prints black and the others print nothing.
    lab = b"".join(bytes([255 - 255 * cyan, 128, 128]) for cyan, *_ in product((0, 1), repeat=4))
    matrix, line = (np.eye(3) * 65_536).astype(">i4").tobytes(), bytes(range(256))
    table = b"mft1\0\0\0\0\4\3\2\0" + matrix + line * 4 + lab + line * 3
    profile = icc_profile(b"CMYK", {b"A2B0": table}, b"Lab ", b"prtr")
    for inks, level in [((255, 0, 0, 0), 0), ((0, 255, 0, 0), 255)]:
        pixels = decode(saved(Image.new("CMYK", (8, 8), inks), kind, icc_profile=profile)).pixels
        assert np.abs(pixels.astype(int) - level).max() < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    "profile",
    [
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        b"nonsense",
        PROPHOTO_ICC[:150],
        icc_profile(b"RGB ", {}),
        icc_profile(b"GRAY", {b"kTRC": gamma_tag(1)}),
        bytes(1_200_000),
    ],
    ids=["sRGB", "nonsense", "cut", "empty", "unfit", "large"],
)
def test_an_srgb_or_broken_profile_changes_nothing(small, kind, profile):
    tagged = decode(saved(small, kind, icc_profile=profile))
    assert np.array_equal(tagged.pixels, decode(saved(small, kind)).pixels)


def test_a_large_profile_is_applied_up_to_a_limit(small, prophoto):
    data = saved(prophoto, "PNG", icc_profile=PROPHOTO_ICC + bytes(3_000_000))
    assert error_of(decode(data).pixels, small) < 2
    with pytest.raises(TooLargeError, match="colour profile"):
        decode(saved(small, "PNG", icc_profile=bytes(MAX_PROFILE_BYTES + 1)))


@pytest.mark.parametrize("kind", ["PNG", "AVIF", "HEIF"])
@pytest.mark.parametrize(("primaries", "curve"), [(9, 16), (9, 18), (1, 8), (9, 13), (12, 13)])
def test_cicp(small, kind, primaries, curve):
    image = stored(small, TO_PRIMARIES[primaries], CURVES[curve])
    if kind == "PNG":
        data = with_chunks(saved(image, kind), chunk(b"cICP", bytes([primaries, curve, 0, 1])))
    else:
        data = saved(image, kind)
        at = data.index(b"nclx") + 4
        data = data[:at] + struct.pack(">HH", primaries, curve) + data[at + 4 :]
    assert error_of(decode(data).pixels, small) < (1.5 if kind == "PNG" else 5)


def test_highlights_keep_their_detail_and_leave_the_shadows_alone():
    light = np.array([[0.1, 1, 2, 5]])
    data = saved(Image.fromarray(np.uint8((pq(light) * 255).round())), "PNG")
    levels = decode(with_chunks(data, chunk(b"cICP", bytes([9, 16, 0, 1])))).pixels[0, :, 0]
    assert abs(int(levels[0]) - 89) <= 1
    assert 220 < levels[1] < levels[2] < levels[3] == 255


def test_png_gamma(small):
    def gamma(value):
        return chunk(b"gAMA", struct.pack(">I", value))

    linear, plain = saved(stored(small, np.eye(3), CURVES[8]), "PNG"), saved(small, "PNG")
    assert error_of(decode(with_chunks(linear, gamma(100_000))).pixels, small) < 1.5
    for harmless in (gamma(45_455), gamma(0), gamma(100_000) + chunk(b"sRGB", b"\0")):
        assert error_of(decode(with_chunks(plain, harmless)).pixels, small) == 0


@pytest.mark.parametrize("start", [b"zTXt" + b"note\0\0", b"iTXt" + b"XML:com.adobe.xmp\0\1\0\0\0"])
def test_large_text_in_a_png(small, start):
    text = chunk(start[:4], start[4:] + zlib.compress(b" " * 20_000_000))
    assert error_of(decode(with_chunks(saved(small, "PNG"), text * 5)).pixels, small) == 0
