import asyncio
import os
import shutil
import threading
from itertools import count

import pytest

from lookonce_models.options import Options
from lookonce_server.inference.cpu_affinity import CpuAffinity
from lookonce_server.inference.registry import PROBE, ModelRegistry
from lookonce_server.inference.watchdog import Watchdog
from lookonce_server.metrics import Metrics
from lookonce_server.settings import Settings

pytestmark = pytest.mark.skipif(
    len(getattr(os, "sched_getaffinity", lambda _: ())(0)) < 2, reason="needs Linux and two cores"
)


def test_a_thread_is_pinned_to_one_core_for_the_block_only():
    allowed = os.sched_getaffinity(0)
    affinity = CpuAffinity(len(allowed))
    for _ in range(len(allowed) + 1):
        with affinity.pin():
            assert len(os.sched_getaffinity(0)) == 1
        assert os.sched_getaffinity(0) == allowed


def test_a_process_that_shares_its_cores_pins_nothing():
    allowed = os.sched_getaffinity(0)
    with CpuAffinity(len(allowed) - 1).pin():
        assert os.sched_getaffinity(0) == allowed


def cores_of_batches(batchers, image):
    """For each batcher, the cores that its thread might use in its second batch."""
    seen, together = [], threading.Barrier(len(batchers))

    def watched(run, calls):
        def watch(tensors, **options):
            if next(calls) == 1:
                together.wait(30)
                seen.append(os.sched_getaffinity(0))
                together.wait(30)
            return run(tensors, **options)

        return watch

    async def burst():
        queued = threading.Event()

        def read():
            queued.wait(30)
            return image

        futures = [each.submit(read, Options()) for each in batchers for _ in range(12)]
        queued.set()
        await asyncio.gather(*futures)

    for batcher in batchers:
        backend = batcher.pipeline.backend
        backend.run, backend.concurrency = watched(backend.run, count()), 1
        batcher._scheduler._cores = 1
    asyncio.run(burst())
    return seen


@pytest.fixture
def batchers(free_model, tmp_path):
    models = (str(free_model), shutil.copy(free_model, f"{tmp_path}/twin.onnx"))
    return ModelRegistry(Settings(models=models, device="cpu"), Metrics(), Watchdog(30)).batchers


def test_the_busy_models_of_one_process_each_keep_to_a_core_of_their_own(batchers, monkeypatch):
    monkeypatch.setattr("lookonce_server.inference.scheduler.SECONDS_TO_GATHER", 30)
    first, second = cores_of_batches(batchers, PROBE)
    assert (len(first), len(second), first == second) == (1, 1, False)


def test_a_new_thread_does_not_inherit_the_core_of_the_one_that_started_it(batchers):
    allowed, seen = os.sched_getaffinity(0), []

    async def detect():
        with CpuAffinity(len(allowed)).pin():
            await batchers[0].submit(
                lambda: seen.append(os.sched_getaffinity(0)) or PROBE, Options()
            )

    asyncio.run(detect())
    assert seen == [allowed]
