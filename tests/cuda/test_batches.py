"""Batches that overlap, on a graph that only copies, so that the stand-in gives real answers."""

import pytest
from onnx import helper

from tests.graphs import write_model

ECHO = """
import random, threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
from lookonce_models.backends import cuda_runtime
from lookonce_models.backends.backend import Placement
from lookonce_models.backends.cuda import CudaBackend
from lookonce_models.card import Card

def rows(numbers):
    return [{"images": np.full((3, 8, 8), each, np.float32)} for each in numbers]

def echo(backend, numbers):
    return [np.unique(each["output"]).item() for each in backend.run(rows(numbers))]

def load(capture=True):
    card = Card(name="echo", labels=("a",), network="echo")
    backend = CudaBackend(Path(sys.argv[1]), card, Placement(max_batch=4), capture)
    backend.warm(rows([0])[0])
    return backend

cuda_runtime.start(0)
"""
# From here on, no launch ends until `busy` is deleted.
HELD_UP = """
from tests.support import eventually
backend, busy = load(), Path(sys.argv[2])
count = lambda call: busy.with_name("trace.0").read_text().count(call)
replays, uploads = count("replay"), count("pinned>device")
busy.touch()
"""


@pytest.fixture
def model(tmp_path):
    copy = helper.make_node("Identity", ["images"], ["output"])
    return write_model(tmp_path / "echo.onnx", [copy], ["output"], ("batch", 3, 8, 8), {})


@pytest.mark.parametrize("capture", [True, False])
def test_each_batch_gets_its_own_answers_while_other_models_come_and_go(machine, model, capture):
    code = f"""
backend, done = load({capture}), threading.Event()

def wrong_batches(seed):
    chance, wrong, count = random.Random(seed), 0, 0
    while count < 100 or not done.is_set():
        numbers = chance.sample(range(10**6), chance.randint(1, 4))
        wrong, count = wrong + (echo(backend, numbers) != numbers), count + 1
    return wrong

with ThreadPoolExecutor(4) as threads:
    counts = threads.map(wrong_batches, range(4))
    try:
        for _ in range(3):
            assert echo(load(), [1, 2, 3]) == [1, 2, 3]
    finally:
        done.set()
print(list(counts))
"""
    card = machine()
    assert card.python(ECHO + code, model) == [0] * 4
    assert "spoilt-capture" not in {call.name for call in card.calls()}


def test_a_batch_is_uploaded_while_another_is_computed(machine, model):
    code = """
with ThreadPoolExecutor(2) as threads:
    try:
        first = threads.submit(echo, backend, [1, 2])
        eventually(lambda: count("replay") == replays + 1)
        second = threads.submit(echo, backend, [3, 4])
        eventually(lambda: count("pinned>device") == uploads + 2)
        assert not first.done()
    finally:
        busy.unlink()
print([first.result(), second.result()])
"""
    card = machine()
    assert card.python(ECHO + HELD_UP + code, model, card.busy) == [[1, 2], [3, 4]]


def test_an_interrupted_batch_harms_no_later_one(machine, model):
    code = """
import signal

def interrupt():
    eventually(lambda: count("replay") == replays + 1)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    echo(backend, [1])
except KeyboardInterrupt:
    with ThreadPoolExecutor(3) as threads:
        later = threads.map(lambda number: echo(backend, [number]), [2, 3, 4])
        eventually(lambda: count("pinned>device") == uploads + 3)
        busy.unlink()
print(list(later))
"""
    card = machine()
    assert card.python(ECHO + HELD_UP + code, model, card.busy) == [[2], [3], [4]]
