from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lookonce_models.datasets import Sample
from lookonce_trainer.augment import augment, empty_crop
from lookonce_trainer.clutter import clutter
from lookonce_trainer.grid import IGNORED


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


@given(st.integers(0, 10_000))
def test_a_region_to_ignore_moves_as_an_object_does(sample, seed):
    unsure = replace(sample, xyxy=sample.xyxy[:0], class_id=[], ignored=((5, sample.xyxy[0]),))
    objects, regions = (
        augment([each], 128, np.random.default_rng(seed))[1] for each in (sample, unsure)
    )
    assert (regions[:, 4] == IGNORED).all()
    np.testing.assert_array_equal(regions[: len(objects), :4], objects[:, :4])


def test_an_empty_crop_shows_no_part_of_an_object(sample):
    crops = [empty_crop(sample, 64, np.random.default_rng(seed)) for seed in range(100)]
    found = np.array([each for each in crops if each is not None])
    assert len(found) > 50
    assert (found[..., 0] < found[..., 1]).all()
    covered = replace(sample, ignored=((5, np.float32([0, 0, 300, 200])),))
    assert empty_crop(covered, 64, np.random.default_rng(0)) is None


def test_clutter_is_varied_and_follows_its_seed():
    first, again, other = (clutter(64, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert (first.shape, first.dtype) == ((64, 64, 3), np.uint8)
    assert (first == again).all()
    assert min(first.std(), np.std(first - other.astype(float))) > 15
