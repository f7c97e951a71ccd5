"""Zeros may be a hole in a file, or a flat part of its image."""

import numpy as np
import pytest
from PIL import Image

from lookonce_models.errors import ImageError
from lookonce_models.imaging.decoding import decode
from tests.support import encoded


def test_no_baseline_jpeg_with_a_large_hole_is_answered(motorcycle):
    data = encoded(motorcycle, quality=90, optimize=True)
    hole = len(data) * 2 // 5
    for start in range(700, len(data) - hole - 2, len(data) // 900):
        with pytest.raises(ImageError):
            decode(data[:start] + bytes(hole) + data[start + hole :], 1)


@pytest.mark.parametrize("options", [{"lossless": True, "quality": 0}, {"quality": 100}])
def test_a_webp_that_ends_flat_is_whole(cat, options):
    page = Image.new("RGB", (3000, 3000), "white" if "lossless" in options else "black")
    if "lossless" in options:
        page.paste(cat)
    data = encoded(page, "WEBP", method=0, **options)
    assert data.endswith(bytes(1024))
    assert np.abs(decode(data).pixels.astype(int) - np.asarray(page)).max() <= 1
