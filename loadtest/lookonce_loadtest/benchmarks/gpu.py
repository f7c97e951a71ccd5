"""Verify and time a GPU: the same detections as the CPU, no stalls, and speed over HTTP."""

import random
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import numpy as np

from lookonce_client.options import Options
from lookonce_loadtest import servers
from lookonce_loadtest.benchmarks import common
from lookonce_loadtest.plan import Plan
from lookonce_models import embedded
from lookonce_models.backends.backend import Backend, Device
from lookonce_models.detector import Detector
from lookonce_models.families.family import only_output
from lookonce_models.utils.arrays import Tensor, Tensors

MAX_DIFFERENCE = 0.03
# Planning a convolution anew takes hundreds of milliseconds.
STALL_MS = 50.0
BATCHES = 200
THREADS = 4
CLIENTS = 128


def verify(images: Path, device: Device, seconds: float) -> bool:
    """Print the GPU's figures, and return whether its difference and delay are within limits."""
    photos = common.photos_by_size(images)
    began = perf_counter()
    tested = Detector(device=device)
    seconds_to_load = perf_counter() - began
    reference = Detector(embedded.FP16, device="cpu")
    tensors = [
        tested.pipeline.run(data, Options()).inputs[0].tensors for data in photos[common.SMALL]
    ]
    difference, stall = exercise(tested.backend, reference.backend, tensors, BATCHES)
    print(f"{tested.choice}, over {BATCHES} batches of changing size:")
    print(f"- largest difference from the CPU: {difference:.2%} (limit {MAX_DIFFERENCE:.0%})")
    print(f"- longest delay over a size's median: {stall:.1f} ms (limit {STALL_MS:.0f})")
    print(f"- cores kept busy by full batches: {busy_cores(tested.backend, tensors[0]):.2f}")
    print(f"- time to load: {seconds_to_load:.1f} s")
    del tested

    common.print_heading(["Server", *photos, "Lone client, ms", "Start, s"])
    began = perf_counter()
    with servers.lookonce("--device", device) as server:
        seconds_to_start = perf_counter() - began
        plan = Plan(server.url, photos[common.SMALL], CLIENTS, seconds=seconds)
        rates = [common.throughput(plan, each) for each in photos.values()]
        common.print_row(device, *rates, common.lone_latency(plan), seconds_to_start)
    return difference <= MAX_DIFFERENCE and stall <= STALL_MS


def exercise(
    backend: Backend, reference: Backend, tensors: Sequence[Tensors], batches: int
) -> tuple[float, float]:
    """The worst relative difference of any input's output, and the worst delay in ms.

    The batches run one by one, to be timed, and then from several threads, so that they overlap.
    """
    expected = _rows([reference.run([each], alone=True)[0] for each in tensors])
    chance, times = random.Random(0), defaultdict(list)
    choose = partial(chance.choices, range(len(tensors)))
    choices = [choose(k=chance.randint(1, backend.max_batch)) for _ in range(batches)]

    def difference(rows: list[int]) -> float:
        actual = _rows(backend.run([tensors[row] for row in rows]))
        errors = np.linalg.norm(actual - expected[rows], axis=1)
        return float(np.max(errors / np.linalg.norm(expected[rows], axis=1)))

    differences = []
    for rows in choices:
        began = perf_counter()
        differences.append(difference(rows))
        times[len(rows)].append(1000 * (perf_counter() - began))
    with ThreadPoolExecutor(THREADS) as threads:
        differences += threads.map(difference, choices)
    return float(np.max(differences)), max(max(each) - median(each) for each in times.values())


def busy_cores(backend: Backend, example: Tensors) -> float:
    """CPU time over wall time, for one batch after another. A wait that spins makes it 1."""
    began, used = perf_counter(), process_time()
    for _ in range(BATCHES):
        backend.run([example] * backend.max_batch)
    return (process_time() - used) / (perf_counter() - began)


def _rows(outputs: Sequence[Tensors]) -> Tensor:
    return np.stack([only_output(each).ravel() for each in outputs])
