"""Run batches through buffers that are bound once and reused, on the CPU and CUDA alike."""

from collections.abc import Callable, Sequence

import numpy as np
from onnxruntime import InferenceSession, OrtValue, RunOptions

from lookonce_models.backends.sessions import main_output
from lookonce_models.utils.arrays import Floats, Input

# ONNX Runtime's name for a kind of device, and which one of them.
Memory = tuple[str, int]
HOST: Memory = ("cpu", 0)


class Binding:
    """A session's input and output for one batch size, at the fixed addresses of a CUDA graph."""

    def __init__(self, session: InferenceSession, staging: Input, device: Memory) -> None:
        self._session, self._staging, self._on_host = session, staging, device == HOST
        # On the CPU this is a view of `staging`; on a GPU, a buffer of its own.
        self._input = OrtValue.ortvalue_from_numpy(staging, *device)
        self._binding = session.io_binding()
        self._binding.bind_ortvalue_input(session.get_inputs()[0].name, self._input)

        # One run outside any CUDA graph makes ORT allocate the output, which then stays bound.
        output_name = main_output(session)
        self._binding.bind_output(output_name, *device)
        without_graph = RunOptions()
        without_graph.add_run_config_entry("gpu_graph_id", "-1")
        session.run_with_iobinding(self._binding, without_graph)
        first = self._binding.copy_outputs_to_cpu()[0]
        self._output = OrtValue.ortvalue_from_numpy(first, *device)
        self._binding.bind_ortvalue_output(output_name, self._output)

    def run(self, tensors: Sequence[Input]) -> Floats:
        """Rows past the last tensor keep whatever they held; their results are not returned."""
        for row, tensor in enumerate(tensors):
            self._staging[row] = tensor
        if not self._on_host:
            self._input.update_inplace(self._staging)
        self._session.run_with_iobinding(self._binding)
        return np.array(self._output.numpy()[: len(tensors)], np.float32)


class BindingSet:
    """Runs one batch at a time, padded to the next of a few fixed sizes."""

    def __init__(
        self,
        session_for: Callable[[int], InferenceSession],
        batch_sizes: Sequence[int],
        device: Memory,
    ) -> None:
        self._session_for, self._batch_sizes, self._device = session_for, batch_sizes, device
        self._bindings: dict[int, Binding] = {}

    def run(self, tensors: Sequence[Input]) -> Floats:
        size = min(size for size in self._batch_sizes if size >= len(tensors))
        if size not in self._bindings:
            staging = np.zeros((size, *tensors[0].shape), tensors[0].dtype)
            self._bindings[size] = Binding(self._session_for(size), staging, self._device)
        return self._bindings[size].run(tensors)
