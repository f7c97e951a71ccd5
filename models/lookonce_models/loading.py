"""Choose a model's file and device, and prove that the two work together."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from lookonce_models import embedded
from lookonce_models.card import Card
from lookonce_models.devices import Device
from lookonce_models.engine import CpuEngine, CudaEngine, Engine
from lookonce_models.errors import DeviceError, ModelError, OptionError, UnknownModelError
from lookonce_models.sessions import load_cuda, read_card


@dataclass(frozen=True)
class Model:
    """A warmed engine. `choice` says, for people, which device it is on and why."""

    card: Card
    engine: Engine
    choice: str


def load(source: str | Path, device: Device, size: int | None, max_batch: int | None) -> Model:
    if device not in get_args(Device):
        raise OptionError(f"device must be one of {', '.join(get_args(Device))}; got {device!r}")
    is_embedded = source == embedded.NAME
    for_cpu, for_cuda = (embedded.INT8, embedded.FP16) if is_embedded else [Path(source)] * 2
    if not for_cpu.is_file():
        raise UnknownModelError(f"no model {source}; expected '{embedded.NAME}' or an ONNX file")
    card = read_card(for_cpu).at_size(size)

    why = "as asked"
    if device != "cpu":
        try:
            load_cuda()
            cuda_card = read_card(for_cuda).at_size(size) if is_embedded else card
            if cuda_card.precision == "int8":
                raise DeviceError(f"{for_cuda.name} is int8, which is for the CPU; export fp16")
            engine = _proven(CudaEngine(for_cuda, cuda_card, max_batch), cuda_card, for_cuda)
            why = why if device == "cuda" else "because it works here"
            return Model(cuda_card, engine, f"{cuda_card.precision} on CUDA, {why}")
        except (DeviceError, ModelError) as error:
            if device == "cuda":
                raise DeviceError(f"CUDA is unavailable: {error}") from None
            why = f"because CUDA is unavailable: {error}"
    engine = _proven(CpuEngine(for_cpu, card, max_batch), card, for_cpu)
    return Model(card, engine, f"{card.precision} on the CPU, {why}")


def _proven(engine: Engine, card: Card, path: Path) -> Engine:
    blank = np.zeros((card.height, card.width, 3), np.uint8)
    try:
        engine.warm(blank)
        output = engine.run([blank], alone=True)[0]
    except DeviceError:
        raise
    except Exception as error:  # ORT's errors share no closer base class.
        raise ModelError(f"{path} does not run: {error}") from None
    if output.shape != card.output_shape:
        raise ModelError(f"{path} returns {output.shape}; its card says {card.output_shape}")
    if not np.isfinite(output).all():
        raise ModelError(f"{path} returns values that are not finite")
    return engine
