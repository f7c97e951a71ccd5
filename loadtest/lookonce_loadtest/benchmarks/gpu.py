"""Verify and time a GPU: the same detections as the CPU, no stalls, and speed over HTTP."""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from time import perf_counter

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
CLIENTS = 128


def verify(images: Path, device: Device, seconds: float) -> bool:
    """Print the GPU's figures, and return whether its difference and delay are within limits."""
    photos = common.photos_by_size(images)
    tested, reference = Detector(device=device), Detector(embedded.FP16, device="cpu")
    tensors = [
        tested.pipeline.run(data, Options()).inputs[0].tensors for data in photos[common.SMALL]
    ]
    difference, stall = exercise(tested.backend, reference.backend, tensors, BATCHES)
    print(f"{tested.choice}, over {BATCHES} batches of changing size:")
    print(f"- largest difference from the CPU: {difference:.2%} (limit {MAX_DIFFERENCE:.0%})")
    print(f"- longest delay over a size's median: {stall:.1f} ms (limit {STALL_MS:.0f})")
    del tested

    common.print_heading(["Server", *photos, "Lone client, ms"])
    with servers.lookonce("--device", device) as server:
        plan = Plan(server.url, photos[common.SMALL], CLIENTS, seconds=seconds)
        rates = [common.throughput(plan, each) for each in photos.values()]
        common.print_row(device, *rates, common.lone_latency(plan))
    return difference <= MAX_DIFFERENCE and stall <= STALL_MS


def exercise(
    backend: Backend, reference: Backend, tensors: Sequence[Tensors], batches: int
) -> tuple[float, float]:
    """The worst relative difference of any input's output, and the worst delay in ms."""
    expected = _rows([reference.run([each], alone=True)[0] for each in tensors])
    chance, times, worst = random.Random(0), defaultdict(list), 0.0
    for _ in range(batches):
        rows = chance.choices(range(len(tensors)), k=chance.randint(1, backend.max_batch))
        began = perf_counter()
        actual = _rows(backend.run([tensors[row] for row in rows]))
        times[len(rows)].append(1000 * (perf_counter() - began))
        errors = np.linalg.norm(actual - expected[rows], axis=1)
        worst = np.max([worst, *(errors / np.linalg.norm(expected[rows], axis=1))])
    return float(worst), max(max(each) - median(each) for each in times.values())


def _rows(outputs: Sequence[Tensors]) -> Tensor:
    return np.stack([only_output(each).ravel() for each in outputs])
