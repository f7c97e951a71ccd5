from types import SimpleNamespace

import pytest

from lookonce_models.errors import TooLargeError, UnavailableError
from lookonce_server.http.limiter import Limiter, Share, check_size


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("lookonce_server.http.limiter.monotonic", lambda: clock.now)
    return clock


def sending(*sizes):
    """A limit of 100 with senders that hold these sizes, and the sizes of those it evicts."""
    limiter, evicted = Limiter(100, "bytes"), []
    shares = [Share(limiter) for _ in sizes]
    for share, size in zip(shares, sizes, strict=True):
        share.hold(size, lambda size=size: evicted.append(size))
    return limiter, shares, evicted


def test_the_limit_itself_is_allowed_and_all_is_given_back():
    limiter = Limiter(100, "bytes")
    with Share(limiter) as share:
        share.hold(60)
        share.hold(100)
        with pytest.raises(UnavailableError, match="limit of 100 bytes"):
            Share(limiter).hold(1)
        share.overdraw(50)
        share.hold(120)
        assert limiter.used == 120
    assert limiter.used == 0
    check_size(100, 100)
    with pytest.raises(TooLargeError):
        check_size(101, 100)


def test_only_as_many_senders_as_needed_are_evicted_the_largest_first():
    limiter, _, evicted = sending(30, 45, 25)
    Share(limiter).hold(20)
    assert (evicted, limiter.used) == ([45], 75)


def test_those_that_stalled_first_go_first_until_there_is_room(clock):
    limiter, _, evicted = sending(10, 20)
    clock.now = 0.5
    Share(limiter).hold(70, lambda: evicted.append(70))
    clock.now = 5
    Share(limiter).hold(30)
    assert evicted == [20, 10]


@pytest.mark.parametrize(("amount", "expected"), [(50, 0), (10, 50)])
def test_a_sender_is_not_evicted_for_one_that_will_be_as_large(clock, amount, expected):
    clock.now = 100
    limiter, _, evicted = sending(50, 50)
    with pytest.raises(UnavailableError):
        Share(limiter).hold(amount, expected=expected)
    assert (evicted, limiter.used) == ([], 100)


def test_neither_the_asker_nor_a_finished_sender_is_evicted(clock):
    limiter, (asker, finished), evicted = sending(40, 60)
    finished.hold(60)
    clock.now = 5
    with pytest.raises(UnavailableError):
        asker.hold(41, lambda: evicted.append(41))
    assert (evicted, limiter.used) == ([], 100)


def test_a_trickle_counts_as_a_stall(clock):
    limiter, stopped = Limiter(200_000, "bytes"), []
    steady, trickling = Share(limiter), Share(limiter)
    for held in range(50_000, 50_005):
        clock.now += 0.3
        steady.hold((held - 49_999) * 20_000, lambda: stopped.append("steady"))
        trickling.hold(held, lambda: stopped.append("trickling"))
    Share(limiter).hold(100_000)
    assert stopped == ["trickling"]
    with pytest.raises(UnavailableError):
        Share(limiter).hold(100_000)
