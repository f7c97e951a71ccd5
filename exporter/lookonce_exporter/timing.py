"""Time a network in PyTorch, and in ONNX Runtime at each precision."""

import tempfile
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from lookonce_exporter.export import Exporter
from lookonce_exporter.networks import building
from lookonce_models.backends.backend import Device
from lookonce_models.card import Precision
from lookonce_models.detector import Detector
from lookonce_models.labels import VOC
from lookonce_models.loading.probes import probes

BATCHES = (1, 4, 8)
CALIBRATION_PHOTOS = 4


def best_ms(work: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(work, number=1, repeat=3))


def time_network(
    name: str, photos: Sequence[Path], device: Device
) -> Iterator[tuple[str, list[float]]]:
    """Milliseconds an image, at each of `BATCHES`, with random weights and every core."""
    card = building.new_card(name, VOC)
    network, blank = building.build(card).eval(), probes(card)[0]
    with torch.inference_mode():
        inputs = (torch.from_numpy(np.stack([blank[card.inputs[0]]] * batch)) for batch in BATCHES)
        yield "PyTorch fp32, CPU", [best_ms(partial(network, each)) / len(each) for each in inputs]

    exporter = Exporter(network, card, photos[:CALIBRATION_PHOTOS])
    for precision in get_args(Precision):
        with tempfile.TemporaryDirectory() as folder:
            exporter.export(path := Path(folder, "model.onnx"), precision)
            on = "cpu" if precision == "int8" else device
            backend = Detector(path, device=on, max_batch=BATCHES[-1]).backend
            runs = {batch: partial(backend.run, [blank] * batch, alone=True) for batch in BATCHES}
            title = f"ORT {precision}, {backend.provider.removesuffix('ExecutionProvider')}"
            yield title, [best_ms(run) / batch for batch, run in runs.items()]
