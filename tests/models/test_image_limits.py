"""Files that would tie up a decoder. Each is decoded in a process with little memory and time."""

import struct
import subprocess
import sys

import pytest
from PIL import Image

from lookonce_models.errors import ImageError, TooLargeError
from lookonce_models.imaging.codecs.jpeg import START, packed
from lookonce_models.imaging.decoding import decode, open_file
from tests.models.image_files import chunk, flat_jpeg, saved, tiff_with, with_chunks, with_scans

CAPPED = """
import resource, sys
from pathlib import Path
from PIL import Image
usual = Image.MAX_IMAGE_PIXELS
from lookonce_models.imaging.decoding import decode
assert Image.MAX_IMAGE_PIXELS == usual

used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + int(sys.argv[2]) * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in Path(sys.argv[1]).iterdir():
    try:
        print(path.name, decode(path.read_bytes(), 448).width, sep=": ")
    except Exception as error:
        print(path.name, type(error).__name__, sep=": ")
"""
SIDE = 60_000
SMALL = Image.new("RGB", (64, 64))
ANIMATED = {"save_all": True, "append_images": [Image.new("RGB", (64, 64), "red")]}


def outcomes(folder, files, megabytes=100):
    if sys.platform != "linux":
        pytest.skip("the cap on memory needs Linux")
    for name, data in files.items():
        (folder / name).write_bytes(data)
    command = [sys.executable, "-W", "error", "-c", CAPPED, folder, str(megabytes)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return dict(line.split(": ") for line in done.stdout.splitlines())


def patched(data, name, offset, new):
    at = data.index(name) + offset
    return data[:at] + new + data[at + len(new) :]


def gif(screen, frame, extension=b"!\xf9\4\x09\0\0\0\0"):
    head = b"GIF89a" + struct.pack("<HH3x", screen, screen) + extension
    return head + b"," + struct.pack("<4xHHx", frame, frame) + b"\2\2\x4c\1\0;"


def tiff(side, *tags):
    return tiff_with([(256, [side]), (257, [side]), *tags])


def tiles(side):
    return (259, [8]), (322, [side]), (323, [side]), (324, [8]), (325, [64])


def test_a_file_past_a_limit_is_refused_before_it_takes_memory(tmp_path):
    both, png, bmp = struct.pack(">II", SIDE, SIDE), saved(SMALL, "PNG"), saved(SMALL, "BMP")
    apng, webp = saved(SMALL, "PNG", disposal=1, **ANIMATED), saved(SMALL, "WEBP", **ANIMATED)
    runs = patched(saved(SMALL.convert("P"), "BMP"), b"BM", 30, b"\1")
    files = {
        "gif": gif(SIDE, SIDE),
        "gif frame": gif(1, SIDE),
        "gif blocks": gif(1, 1, b"!\xfe" + b"\1a" * 300_000 + b"\0"),
        "apng": apng[:8] + chunk(b"IHDR", both + apng[24:29]) + apng[33:],
        "png chunks": with_chunks(png, chunk(b"teSt", b"") * 300_000),
        "animated webp": patched(webp, b"VP8X", 12, (SIDE - 1).to_bytes(3, "little") * 2),
        "lossy webp": patched(saved(SMALL, "WEBP"), b"VP8 ", 14, b"\xff\x3f" * 2),
        "lossless webp": patched(
            saved(SMALL, "WEBP", lossless=True), b"VP8L", 9, b"\xff" * 3 + b"\7"
        ),
        "avif": patched(saved(SMALL, "AVIF"), b"ispe", 8, both),
        "heif": patched(saved(SMALL, "HEIF"), b"ispe", 8, both),
        "boxes": saved(SMALL, "AVIF") + b"\0\0\0\x08free" * 300_000,
        "bmp": patched(bmp, b"BM", 18, struct.pack("<ii", SIDE, -SIDE)),
        "bmp runs": patched(runs, b"BM", 18, struct.pack("<ii", 14_000, 14_000)),
        "tiff": tiff(SIDE, (273, [8])),
        "tiff tile": tiff(16, *tiles(40_000)),
        "tiff strips": tiff(16, (273, [8] * 300_000), (278, [1])),
        "tiff bytes": tiff(16, (259, [8]), (273, [8] * 16), (278, [1]), (279, [10**8] * 16)),
        "jpeg": patched(saved(SMALL, "JPEG"), b"\xff\xc0", 5, struct.pack(">HH", SIDE, SIDE)),
        "jpeg scans": with_scans(101),
        "jpeg with 20,000 scans": with_scans(20_000, 1000),
        "jpeg segments": START + packed(0xFE, b"") * 5000 + saved(SMALL, "JPEG")[2:],
    }
    assert outcomes(tmp_path, files) == dict.fromkeys(files, "TooLargeError")


@pytest.mark.parametrize("options", [{}, {"save_all": True, "append_images": [SMALL]}])
def test_an_avif_whose_data_is_larger_than_it_says(options):
    data, tiny = saved(SMALL, "AVIF", **options), struct.pack(">II", 8, 8)
    assert decode(data, max_pixels=3 * 64 * 64).width == 64
    data = patched(data, b"ispe", 8, tiny).replace(b"\0\x40\0\0" * 2, b"\0\x08\0\0" * 2)
    # An animation is read from its track, whatever its still image is.
    data = (
        data.replace(b"av1C", b"free", 1).replace(b"av01Color", b"freeColor") if options else data
    )
    with pytest.raises(TooLargeError, match="64×64"):
        decode(data, max_pixels=1000)


def test_a_damaged_tiff_is_refused_and_prints_nothing(tmp_path):
    files = {
        "not deflated": tiff(16, *tiles(16)),
        "two tile sizes": tiff(16, (322, [40_000]), (323, [40_000]), *tiles(16)),
        "too few strips": tiff(8, (273, [8]), (278, [4])),
        "too many strips": tiff(8, (273, [8] * 1000), (278, [4])),
    }
    assert outcomes(tmp_path, files) == dict.fromkeys(files, "ImageError")


def test_200_megapixels_are_past_pillows_limit_but_not_ours(tmp_path):
    size = 16_320, 12_240
    rows = (256, [size[0]]), (257, [size[1]]), (273, [8] * size[1]), (278, [1])
    files = {"jpeg": flat_jpeg(size), "tiff": tiff_with(rows, bytes(size[0]))}
    assert outcomes(tmp_path, files, 400) == dict.fromkeys(files, "16320")


def test_a_jpeg_takes_its_turn_if_it_needs_much_memory():
    size = 6400, 5600
    assert not open_file(flat_jpeg(size), 448).is_huge
    for data, at_least in [(flat_jpeg(size, interleaved=False), 448), (flat_jpeg(size), None)]:
        assert open_file(data, at_least).is_huge


def test_the_search_for_damage_behind_stray_bytes_is_bounded():
    data = flat_jpeg((8000, 8000)).replace(b"\xff\xda", packed(0xDD, b"\0\1") + b"\xff\xda")
    with pytest.raises(ImageError, match="too many parts"):
        decode(data[:200] + b"\xff\xd0" + data[200:], 448)
