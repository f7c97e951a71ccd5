"""Run batches through buffers that are bound once and reused, on the CPU and CUDA alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnxruntime import InferenceSession, OrtValue, RunOptions

from lookonce_models.utils.arrays import Tensor, Tensors


@dataclass(frozen=True, eq=False)
class HostBatch:
    """A batch's inputs and outputs in the host's memory, which the next batch overwrites."""

    inputs: Tensors
    outputs: Tensors

    def fill(self, inputs: Sequence[Tensors]) -> None:
        """Write the first rows. The others keep whatever they held."""
        for name, array in self.inputs.items():
            for row, tensors in enumerate(inputs):
                array[row] = tensors[name]

    def read(self, rows: int) -> list[Tensors]:
        """Copy out the outputs of the first rows."""
        outputs = {name: widened_copy(array[:rows]) for name, array in self.outputs.items()}
        return [{name: each[row] for name, each in outputs.items()} for row in range(rows)]


@dataclass(frozen=True, eq=False)
class Binding:
    """A session's tensors for one batch size, at the fixed addresses that a CUDA graph needs."""

    inputs: dict[str, OrtValue]
    outputs: dict[str, OrtValue]
    run: Callable[[], None]


def bind(
    session: InferenceSession,
    example: Tensors,
    size: int,
    outputs: Sequence[str],
    device: tuple[str, int] = ("cpu", 0),
) -> tuple[Binding, HostBatch]:
    """Bind batches of this size. On the CPU, the host's batch is the bound memory itself."""
    io_binding = session.io_binding()
    batch = {name: np.stack([tensor] * size) for name, tensor in example.items()}
    inputs = {name: OrtValue.ortvalue_from_numpy(each, *device) for name, each in batch.items()}
    for name, value in inputs.items():
        io_binding.bind_ortvalue_input(name, value)

    # One run outside any CUDA graph shows the outputs' shapes.
    for name in outputs:
        io_binding.bind_output(name, *device)
    without_graph = RunOptions()
    without_graph.add_run_config_entry("gpu_graph_id", "-1")
    session.run_with_iobinding(io_binding, without_graph)
    firsts = dict(zip(outputs, io_binding.copy_outputs_to_cpu(), strict=True))
    values = {name: OrtValue.ortvalue_from_numpy(each, *device) for name, each in firsts.items()}
    for name, value in values.items():
        io_binding.bind_ortvalue_output(name, value)
    run = partial(session.run_with_iobinding, io_binding)
    return Binding(inputs, values, run), HostBatch(batch, firsts)


class BindingSet:
    """Runs one batch at a time on the CPU, padded to the next of a few fixed sizes."""

    def __init__(
        self,
        session_for: Callable[[int], InferenceSession],
        batch_sizes: Sequence[int],
        outputs: Sequence[str],
    ) -> None:
        self._session_for, self._batch_sizes, self._outputs = session_for, batch_sizes, outputs
        self._bound: dict[int, tuple[Binding, HostBatch]] = {}

    def run(self, inputs: Sequence[Tensors]) -> list[Tensors]:
        """Run one batch, binding its size first if it is new."""
        size = padded_size(len(inputs), self._batch_sizes)
        if size not in self._bound:
            self._bound[size] = bind(self._session_for(size), inputs[0], size, self._outputs)
        binding, batch = self._bound[size]
        batch.fill(inputs)
        binding.run()
        return batch.read(len(inputs))


def padded_size(rows: int, sizes: Sequence[int]) -> int:
    return min(size for size in sizes if size >= rows)


def widened_copy(tensor: Tensor) -> Tensor:
    """Copy a buffer that the next batch overwrites, widening float16, on which NumPy is slow."""
    return tensor.astype(np.float32 if tensor.dtype.kind == "f" else tensor.dtype)
