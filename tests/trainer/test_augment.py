import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lookonce_models.datasets import Sample
from lookonce_trainer.augment import augment


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A red box on green."""
    path, box = tmp_path_factory.mktemp("augment") / "a.png", (40, 30, 150, 120)
    image = Image.new("RGB", (300, 200), (0, 200, 0))
    image.paste((200, 0, 0), box)
    image.save(path)
    return Sample(path, 300, 200, np.float32([box]), np.array([5]), np.array([False]))


@given(st.integers(0, 10_000), st.sampled_from([1, 4]))
def test_boxes_follow_their_objects(sample, seed, count):
    pixels, objects = augment([sample] * count, 128, np.random.default_rng(seed))
    red = pixels[..., 0] > pixels[..., 1] + 40.0
    assert (objects[:, 4] == 5).all()
    for left, top, right, bottom in (objects[:, :4] * 128).round().astype(int):
        assert red[top + 1 : bottom - 1, left + 1 : right - 1].all()
        if count == 1:
            edges = Image.fromarray(red).getbbox()
            assert edges == pytest.approx((left, top, right, bottom), abs=1)
