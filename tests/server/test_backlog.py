from types import SimpleNamespace

import pytest

from lookonce_models import sessions
from lookonce_server import backlog
from lookonce_server.backlog import Backlog, Job


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(backlog, "perf_counter", lambda: clock.now)
    return clock


def filled(count, provider=sessions.CPU):
    """Two cores' backlog, and how many threads its pictures roused."""
    queue = Backlog(2, SimpleNamespace(provider=provider, concurrency=2, max_batch=4))
    for _ in range(count):
        queue.add(Job(bytes, None, None))
    return queue, sum(queue.claim_thread() for _ in range(count))


def next_batch(queue, unanswered):
    while isinstance(task := queue.next_task(unanswered), Job):
        queue.add_decoded(task, None)
    return len(task)


@pytest.mark.parametrize(
    ("count", "threads", "sizes"), [(1, 1, [1]), (2, 2, [1, 1]), (5, 2, [3, 2]), (20, 2, [4, 4])]
)
def test_a_burst_is_shared_among_the_cores(count, threads, sizes):
    queue, roused = filled(count)
    assert (roused, [next_batch(queue, count) for _ in sizes]) == (threads, sizes)


def test_a_flood_of_bad_images_does_not_keep_a_good_one_from_the_engine(clock):
    queue, _ = filled(20)
    queue.add_decoded(good := queue.next_task(20), None)
    assert isinstance(queue.next_task(20), Job)
    clock.now = 2 * backlog.SECONDS_TO_GATHER
    assert queue.next_task(20) == [(good, None)]


@pytest.mark.parametrize(("provider", "decoders"), [(sessions.CPU, 1), (sessions.CUDA, 2)])
def test_decoding_goes_on_beside_a_busy_engine(provider, decoders):
    queue, _ = filled(20, provider)
    assert [next_batch(queue, 20) for _ in range(2)] == [4, 4]
    assert sum(queue.claim_thread() for _ in range(9)) == decoders
