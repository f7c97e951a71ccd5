from types import SimpleNamespace

import pytest

from lookonce_server.inference import scheduler
from lookonce_server.inference.scheduler import Job, Scheduler


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(scheduler, "perf_counter", lambda: clock.now)
    return clock


def filled(count, shares_cores=True):
    """Two cores' scheduler, and how many threads its images roused."""
    queue = Scheduler(2, SimpleNamespace(shares_cores=shares_cores, concurrency=2, max_batch=4))
    for _ in range(count):
        queue.add(Job(None, read=bytes, future=None))
    return queue, sum(queue.claim_thread() for _ in range(count))


def next_batch(queue):
    while isinstance(task := queue.next_step(), Job):
        queue.add_decoded(task)
    return len(task)


@pytest.mark.parametrize(
    ("count", "threads", "sizes"), [(1, 1, [1]), (2, 2, [1, 1]), (5, 2, [3, 2]), (20, 2, [4, 4])]
)
def test_a_burst_is_shared_among_the_cores(count, threads, sizes):
    queue, woken = filled(count)
    assert (woken, [next_batch(queue) for _ in sizes]) == (threads, sizes)


def test_a_flood_of_bad_images_does_not_keep_a_good_one_from_the_backend(clock):
    queue, _ = filled(20)
    queue.add_decoded(good := queue.next_step())
    assert isinstance(queue.next_step(), Job)
    clock.now = 2 * scheduler.SECONDS_TO_GATHER
    assert queue.next_step() == [good]


@pytest.mark.parametrize(("shares_cores", "decoders"), [(True, 1), (False, 2)])
def test_decoding_goes_on_beside_a_busy_backend(shares_cores, decoders):
    queue, _ = filled(20, shares_cores)
    assert [next_batch(queue) for _ in range(2)] == [4, 4]
    assert sum(queue.claim_thread() for _ in range(9)) == decoders


def test_live_frames_and_requests_take_turns():
    queue, _ = filled(20, shares_cores=False)
    for _ in range(20):
        queue.add(Job(None, read=bytes, future=None, is_frame=True))
    kinds = []
    while len(kinds) < 10:
        if isinstance(task := queue.next_step(), Job):
            queue.add_decoded(task)
        else:
            kinds.append({job.is_frame for job in task})
            queue.end_batch()
    assert kinds == [{True}, {False}] * 5


@pytest.mark.parametrize(("shares_cores", "size"), [(True, 1), (False, 4)])
def test_on_the_cpu_requests_run_singly_while_frames_come(clock, shares_cores, size):
    queue, _ = filled(20, shares_cores)
    queue.add(Job(None, read=bytes, future=None, is_frame=True))
    sizes = []
    for seconds in (0, 0, 2):
        clock.now = seconds
        sizes.append(next_batch(queue))
        queue.end_batch()
    assert sizes == [1, size, 4]


def test_no_more_batches_run_than_the_backend_has_places():
    queue, _ = filled(12)
    assert [next_batch(queue) for _ in range(2)] == [4, 4]
    assert queue.claim_thread()
    while isinstance(step := queue.next_step(), Job):
        queue.add_decoded(step)
    assert step is None
    queue.end_batch()
    assert len(queue.next_step()) == 4


def test_a_thread_that_rests_can_be_woken_again():
    queue, _ = filled(2)
    assert not queue.claim_thread()
    assert [type(queue.next_step()) for _ in range(3)] == [Job, Job, type(None)]
    assert queue.claim_thread()


def test_a_thread_too_many_rests_though_images_wait():
    queue, _ = filled(20)
    assert (next_batch(queue), queue.claim_thread()) == (4, False)
    assert (next_batch(queue), queue.claim_thread()) == (4, True)
    queue.end_batch()
    assert queue.next_step() is None


def test_answered_images_no_longer_count_towards_a_batch():
    queue, _ = filled(8)
    for _ in range(6):
        queue.close(queue.next_step())
    assert (queue.unanswered, next_batch(queue)) == (2, 1)


def test_later_images_do_not_prolong_the_wait_of_the_first(clock):
    queue, _ = filled(20)
    for clock.now in (0, 0.8 * scheduler.SECONDS_TO_GATHER):
        queue.add_decoded(queue.next_step())
    clock.now = 1.2 * scheduler.SECONDS_TO_GATHER
    assert len(queue.next_step()) == 2


def test_tiles_fill_a_batch_as_images_do():
    queue, _ = filled(20)
    while isinstance(step := queue.next_step(), Job):
        step.inputs = [None] * 2
        queue.add_decoded(step)
    assert len(step) == 2


def test_frames_and_requests_take_turns_to_be_decoded_and_to_run():
    queue, _ = filled(8, shares_cores=False)
    for _ in range(8):
        queue.add(Job(None, read=bytes, future=None, is_frame=True))
    jobs = [queue.next_step() for _ in range(16)]
    assert [job.is_frame for job in jobs] == [True, False] * 8
    for job in jobs:
        queue.add_decoded(job)
    assert [queue.next_step()[0].is_frame for _ in range(2)] == [True, False]


def test_frames_are_batched_even_on_the_cpu():
    queue, _ = filled(0)
    for _ in range(8):
        queue.add(Job(None, read=bytes, future=None, is_frame=True))
    assert next_batch(queue) == 4
