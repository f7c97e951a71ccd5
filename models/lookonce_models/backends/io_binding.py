"""Run batches through buffers that are bound once and reused, on the CPU and CUDA alike."""

from collections.abc import Callable, Sequence

import numpy as np
from onnxruntime import InferenceSession, OrtValue, RunOptions

from lookonce_models.utils.arrays import Tensor, Tensors

# ONNX Runtime's name for a kind of device, and which one of them.
Memory = tuple[str, int]
HOST: Memory = ("cpu", 0)


class Binding:
    """A session's tensors for one batch size, at the fixed addresses that a CUDA graph needs."""

    def __init__(
        self, session: InferenceSession, staging: Tensors, outputs: Sequence[str], device: Memory
    ) -> None:
        self._session, self._staging, self._on_host = session, staging, device == HOST
        self._binding = session.io_binding()
        # On the CPU these are views of `staging`; on a GPU, buffers of their own.
        self._inputs = {
            name: OrtValue.ortvalue_from_numpy(tensor, *device) for name, tensor in staging.items()
        }
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)

        # One run outside any CUDA graph makes ORT allocate the outputs, which then stay bound.
        for name in outputs:
            self._binding.bind_output(name, *device)
        without_graph = RunOptions()
        without_graph.add_run_config_entry("gpu_graph_id", "-1")
        session.run_with_iobinding(self._binding, without_graph)
        self._outputs = {
            name: OrtValue.ortvalue_from_numpy(first, *device)
            for name, first in zip(outputs, self._binding.copy_outputs_to_cpu(), strict=True)
        }
        for name, value in self._outputs.items():
            self._binding.bind_ortvalue_output(name, value)

    def run(self, inputs: Sequence[Tensors]) -> list[Tensors]:
        """Run one batch. Rows past its end keep whatever they held, and are not returned."""
        for name, staged in self._staging.items():
            for row, tensors in enumerate(inputs):
                staged[row] = tensors[name]
            if not self._on_host:
                self._inputs[name].update_inplace(staged)
        self._session.run_with_iobinding(self._binding)
        outputs = {name: _copy(each.numpy()[: len(inputs)]) for name, each in self._outputs.items()}
        return [{name: each[row] for name, each in outputs.items()} for row in range(len(inputs))]


class BindingSet:
    """Runs one batch at a time, padded to the next of a few fixed sizes."""

    def __init__(
        self,
        session_for: Callable[[int], InferenceSession],
        batch_sizes: Sequence[int],
        outputs: Sequence[str],
        device: Memory,
    ) -> None:
        self._session_for, self._batch_sizes = session_for, batch_sizes
        self._outputs, self._device = outputs, device
        self._bindings: dict[int, Binding] = {}

    def run(self, inputs: Sequence[Tensors]) -> list[Tensors]:
        """Run one batch, binding its size first if it is new."""
        size = min(size for size in self._batch_sizes if size >= len(inputs))
        if size not in self._bindings:
            staging = {name: np.stack([tensor] * size) for name, tensor in inputs[0].items()}
            session = self._session_for(size)
            self._bindings[size] = Binding(session, staging, self._outputs, self._device)
        return self._bindings[size].run(inputs)


def _copy(tensor: Tensor) -> Tensor:
    """Copy a buffer that the next batch overwrites, widening float16, on which NumPy is slow."""
    return tensor.astype(np.float32 if tensor.dtype.kind == "f" else tensor.dtype)
