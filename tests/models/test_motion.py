import numpy as np
import pytest

from lookonce_models.watching.motion import MotionDetector


def grey(level=100, spot=None, rows=2, columns=2, top=40):
    """A picture with a pixel for each cell, and perhaps a spot of another level."""
    picture = np.full((100, 160), level, np.uint8)
    picture[top : top + rows, :columns] = level if spot is None else spot
    return picture


def moved(pictures, times=None, objects=()):
    """Whether each picture has moved, if the network sees those that have."""
    motion, answers = MotionDetector(), []
    for number, picture in enumerate(pictures):
        answers.append(motion.has_moved(picture))
        if answers[-1]:
            motion.accept(times[number] if times else number, objects)
    return answers


def blinking(count=10, **shape):
    return [grey(spot=200 if number % 2 else 0, **shape) for number in range(count)]


@pytest.mark.parametrize(
    ("second", "has_moved"),
    [
        (grey(spot=108), False),
        (grey(spot=112), True),
        (grey(spot=88), True),
        (grey(150), False),
        (grey(40), True),
        (grey(220), True),
        (grey()[:50], True),
    ],
    ids=["faint", "brighter", "darker", "more light", "lights off", "lights on", "another size"],
)
def test_what_counts_as_motion(second, has_moved):
    assert moved([grey(), second]) == [True, has_moved]


def test_slow_change_adds_up():
    assert moved([grey(spot=level) for level in (100, 104, 108, 112)]) == [True, False, False, True]


def test_noise_in_a_large_picture_is_averaged_away():
    noise = np.random.default_rng(0).integers(88, 113, (2, 720, 1280), np.uint8)
    assert moved(noise) == [True, False]


@pytest.mark.parametrize("is_detected", [False, True])
def test_what_blinks_is_ignored_only_where_no_object_is(is_detected):
    objects = [np.float32([0, 0.3, 0.1, 0.5])] * is_detected
    assert moved(blinking(), objects=objects)[5:] == [is_detected] * 5


def test_a_clock_covers_the_cells_around_it_and_hides_nothing_else():
    learnt = blinking(3)
    assert moved([*learnt, grey(spot=200, columns=3)])[-1] is False
    assert moved([*learnt, grey(spot=200, columns=5)])[-1] is True


def test_what_is_large_or_quick_is_no_clock():
    assert all(moved(blinking(rows=10, columns=20)))
    assert all(moved(blinking(5), times=[0, 0.1, 0.2, 0.3, 0.4]))


def test_what_changes_rarely_is_no_clock():
    assert all(moved(blinking(3, top=10), times=[0, 30, 60]))
    assert moved(blinking(4, top=10), times=[0, 30, 60, 90])[-1] is True


def test_clocks_that_fill_much_of_the_picture_are_not_believed():
    spots = [each for top in (10, 30, 50) for each in blinking(4, top=top, rows=1, columns=70)]
    motion = MotionDetector()
    for number, picture in enumerate(spots):
        has_moved = motion.has_moved(picture)
        motion.accept(number / 2, [])
    assert has_moved
    assert not motion.has_moved(spots[-1])
