"""Run batches through buffers that are bound once and reused, on the CPU and CUDA alike."""

from collections.abc import Callable, Sequence

import numpy as np
from onnxruntime import InferenceSession, OrtValue, RunOptions

from lookonce_models.utils.arrays import Tensor, Tensors


class Buffer:
    """A tensor at a fixed address, as NumPy's `array` and as ORT's `value`.

    On the CPU, the two are the same memory.
    """

    device = ("cpu", 0)

    def __init__(self, first: Tensor) -> None:
        self.array = first
        self.value = OrtValue.ortvalue_from_numpy(first)

    def upload(self, rows: int) -> None:
        """Bring the first rows of `array` into `value`."""

    def download(self, rows: int) -> None:
        """Bring the first rows of `value` into `array`."""


BufferFor = Callable[[Tensor], Buffer]


class Binding:
    """A session's tensors for one batch size, at the fixed addresses that a CUDA graph needs."""

    def __init__(
        self,
        session: InferenceSession,
        batch: Tensors,
        outputs: Sequence[str],
        buffer_for: BufferFor,
    ) -> None:
        self._session, self._binding = session, session.io_binding()
        self._inputs = {name: buffer_for(tensor) for name, tensor in batch.items()}
        for name, buffer in self._inputs.items():
            self._binding.bind_ortvalue_input(name, buffer.value)

        # One run outside any CUDA graph shows the outputs' shapes.
        device = next(iter(self._inputs.values())).device
        for name in outputs:
            self._binding.bind_output(name, *device)
        without_graph = RunOptions()
        without_graph.add_run_config_entry("gpu_graph_id", "-1")
        session.run_with_iobinding(self._binding, without_graph)
        firsts = zip(outputs, self._binding.copy_outputs_to_cpu(), strict=True)
        self._outputs = {name: buffer_for(first) for name, first in firsts}
        for name, buffer in self._outputs.items():
            self._binding.bind_ortvalue_output(name, buffer.value)

    def run(self, inputs: Sequence[Tensors]) -> list[Tensors]:
        """Run one batch. Rows past its end keep whatever they held, and are not returned."""
        rows = len(inputs)
        for name, buffer in self._inputs.items():
            for row, tensors in enumerate(inputs):
                buffer.array[row] = tensors[name]
            buffer.upload(rows)
        self._session.run_with_iobinding(self._binding)
        for buffer in self._outputs.values():
            buffer.download(rows)
        outputs = {
            name: widened_copy(buffer.array[:rows]) for name, buffer in self._outputs.items()
        }
        return [{name: each[row] for name, each in outputs.items()} for row in range(rows)]


class BindingSet:
    """Runs one batch at a time, padded to the next of a few fixed sizes."""

    def __init__(
        self,
        session_for: Callable[[int], InferenceSession],
        batch_sizes: Sequence[int],
        outputs: Sequence[str],
        buffer_for: BufferFor = Buffer,
    ) -> None:
        self._session_for, self._batch_sizes = session_for, batch_sizes
        self._outputs, self._buffer_for = outputs, buffer_for
        self._bindings: dict[int, Binding] = {}

    def run(self, inputs: Sequence[Tensors]) -> list[Tensors]:
        """Run one batch, binding its size first if it is new."""
        size = min(size for size in self._batch_sizes if size >= len(inputs))
        if size not in self._bindings:
            batch = {name: np.stack([tensor] * size) for name, tensor in inputs[0].items()}
            session = self._session_for(size)
            self._bindings[size] = Binding(session, batch, self._outputs, self._buffer_for)
        return self._bindings[size].run(inputs)

    def keep_up_to(self, largest: int = 0) -> None:
        """Free the sessions and buffers of larger batches: by default, all."""
        self._bindings = {size: each for size, each in self._bindings.items() if size <= largest}


def widened_copy(tensor: Tensor) -> Tensor:
    """Copy a buffer that the next batch overwrites, widening float16, on which NumPy is slow."""
    return tensor.astype(np.float32 if tensor.dtype.kind == "f" else tensor.dtype)
