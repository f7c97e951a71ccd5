"""Take batches through a GPU, so that one is copied while another is computed.

Each step ends before the next begins, and a batch has its slot to itself throughout:

1. The caller's thread takes a slot, and writes the inputs to its pinned memory.
2. The upload thread copies them to the slot's memory on the GPU.
3. The CUDA thread copies them to the bound inputs, runs, and copies the outputs to the slot.
4. The caller's thread reads the outputs, and gives the slot back.

An interrupted caller gives its slot back early. That is safe: each thread keeps to the order of its
work, so the slot's next batch overwrites whatever the abandoned one still writes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue

from onnxruntime import InferenceSession

from lookonce_models.backends import cuda_memory, cuda_runtime, cuda_threads
from lookonce_models.backends.io_binding import Binding, HostBatch, bind, padded_size
from lookonce_models.utils.arrays import Tensors

SLOTS = 2


class Slot:
    """The memory of one batch on its way to a binding and back. Only rows in use are copied."""

    def __init__(self, like: HostBatch) -> None:
        self.host = HostBatch(_pinned_like(like.inputs), _pinned_like(like.outputs))
        self._uploaded = {
            name: cuda_memory.DeviceBlock(array.nbytes) for name, array in like.inputs.items()
        }

    def upload(self, rows: int) -> None:
        cuda_runtime.copy(
            (self._uploaded[name].address, array.ctypes.data, array[:rows].nbytes)
            for name, array in self.host.inputs.items()
        )

    def compute(self, binding: Binding, rows: int) -> None:
        # A CUDA graph reads fixed addresses, which the batch before has only now let go of.
        cuda_runtime.copy(
            (binding.inputs[name].data_ptr(), self._uploaded[name].address, array[:rows].nbytes)
            for name, array in self.host.inputs.items()
        )
        binding.run()  # ORT waits for its own stream.
        cuda_runtime.copy(
            (array.ctypes.data, binding.outputs[name].data_ptr(), array[:rows].nbytes)
            for name, array in self.host.outputs.items()
        )


class GpuBatches:
    """Runs batches from any thread, each padded to the next of a few fixed sizes."""

    def __init__(
        self,
        gpu: int,
        session_for: Callable[[int], InferenceSession],
        sizes: Sequence[int],
        outputs: Sequence[str],
    ) -> None:
        self._gpu, self._session_for, self._sizes, self._outputs = gpu, session_for, sizes, outputs
        # Only the CUDA thread may hold a binding, because its last holder frees its session.
        self._bindings: dict[int, Binding] = {}
        self._free_slots: dict[int, SimpleQueue[Slot]] = {}

    def run(self, inputs: Sequence[Tensors]) -> list[Tensors]:
        rows = len(inputs)
        size = padded_size(rows, self._sizes)
        if size not in self._free_slots:
            cuda_threads.call(self._gpu, partial(self._build, size, inputs[0]))
        free = self._free_slots[size]
        slot = free.get()
        try:
            slot.host.fill(inputs)
            cuda_threads.upload(self._gpu, partial(slot.upload, rows))
            cuda_threads.compute(self._gpu, lambda: slot.compute(self._bindings[size], rows))
            return slot.host.read(rows)
        finally:
            free.put(slot)

    def keep_up_to(self, largest: int = 0) -> None:
        """On the CUDA thread, free the sessions and slots of larger batches: by default, all."""
        for size in [size for size in self._bindings if size > largest]:
            del self._free_slots[size], self._bindings[size]

    def _build(self, size: int, example: Tensors) -> None:
        if size in self._bindings:  # Another caller asked first.
            return
        session = self._session_for(size)
        binding, batch = bind(session, example, size, self._outputs, ("cuda", self._gpu))
        binding.run()  # This captures the CUDA graph, so it must not wait for the first batch.
        free: SimpleQueue[Slot] = SimpleQueue()
        for _ in range(SLOTS):
            free.put(Slot(batch))
        self._bindings[size], self._free_slots[size] = binding, free


def _pinned_like(tensors: Tensors) -> Tensors:
    return {name: cuda_memory.pinned_like(tensor) for name, tensor in tensors.items()}
