import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from lookonce_server.catalogue import Catalogue
from lookonce_server.metrics import Metrics
from lookonce_server.seats import Seats
from lookonce_server.settings import Settings

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only on Linux")


def test_a_seat_is_one_core_and_is_neither_kept_nor_inherited():
    allowed = os.sched_getaffinity(0)
    seats = Seats(len(allowed))
    for _ in range(len(allowed) + 1):
        with seats.take(), ThreadPoolExecutor(1, initializer=seats.stand) as child:
            assert len(os.sched_getaffinity(0)) == 1
            assert child.submit(os.sched_getaffinity, 0).result() == allowed
        assert os.sched_getaffinity(0) == allowed


def test_a_process_that_shares_its_cores_has_no_seats():
    allowed = os.sched_getaffinity(0)
    with Seats(len(allowed) - 1).take():
        assert os.sched_getaffinity(0) == allowed


def test_the_models_of_one_process_never_take_the_same_seat(free_model):
    settings = Settings(models=("default", str(free_model)), device="cpu")
    first, second = Catalogue(settings, Metrics()).batchers
    assert first._seats is second._seats
