import contextlib
import ctypes
import json
import os
import subprocess
import sys
from itertools import starmap
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from lookonce import Detector
from lookonce_models import embedded
from lookonce_models.backends import (
    cuda,
    cuda_batches,
    cuda_memory,
    cuda_runtime,
    gpus,
    io_binding,
    sessions,
)
from lookonce_models.backends.backend import Placement, usable_cores
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError, OptionError, UnknownModelError
from lookonce_models.labels import VOC
from tests.support import assert_same_object, input_of, program


@pytest.fixture
def without_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def optimised_operators(path, folder, **dimensions):
    options = sessions._options(1, height=448, width=448, **dimensions)
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    onnxruntime.InferenceSession(path, options, [sessions.CPU])
    graph = onnx.load(folder / "optimised.onnx", load_external_data=False).graph
    return [node.op_type for node in graph.node]


class HostBlock:
    def __init__(self, size):
        self._array = np.empty(size, np.uint8)
        self.address = self._array.ctypes.data


def test_the_cuda_backend_pads_warms_and_reuses_its_buffers(detector, photos, monkeypatch):
    """All of it but the device: the sessions have fixed sizes, as on CUDA, and run on the CPU."""
    opened = []

    def on_cpu(path, card, batch, providers):
        opened.append(batch)
        options = sessions._options(2, batch=batch, height=card.height, width=card.width)
        return sessions._open(path, options, [sessions.CPU])

    monkeypatch.setattr(sessions, "gpu_session", on_cpu)
    monkeypatch.setattr(cuda_batches, "bind", lambda *given: io_binding.bind(*given[:-1]))
    monkeypatch.setattr(cuda_memory, "pinned_like", np.empty_like)
    monkeypatch.setattr(cuda_memory, "DeviceBlock", HostBlock)
    monkeypatch.setattr(cuda_runtime, "copy", lambda copies: list(starmap(ctypes.memmove, copies)))
    monkeypatch.setattr(cuda_runtime, "select", lambda gpu: None)
    monkeypatch.setattr(cuda_runtime, "memory", lambda: (2**33, 2**33))
    padded = cuda.CudaBackend(embedded.INT8, detector.card, Placement("cuda", max_batch=6))
    tensors = [input_of(detector, path) for path in sorted(photos.iterdir())]
    padded.warm(tensors[0])
    assert opened == [1, 2, 4, 6]

    singly = np.stack([detector.backend.run([tensor])[0]["output"] for tensor in tensors])
    orders = [[0, 1, 2], [2], [2, 1, 0, 1, 2], [1, 0, 2]]
    outputs = [padded.run([tensors[index] for index in order]) for order in orders]
    for order, output in zip(orders, outputs, strict=True):
        np.testing.assert_allclose([each["output"] for each in output], singly[order], atol=0.05)
    assert opened == [1, 2, 4, 6]


def test_only_the_output_layers_of_the_int8_file_run_in_float(tmp_path):
    operators = optimised_operators(embedded.INT8, tmp_path)
    assert (operators.count("Conv"), operators.count("FusedConv")) == (2, 0)
    assert operators.count("QLinearConv") == 63


def test_the_fp16_file_leaves_no_shape_arithmetic_for_a_cuda_graph(tmp_path):
    operators = optimised_operators(embedded.FP16, tmp_path, batch=2)
    assert not {"Shape", "Range", "Expand", "ConstantOfShape"} & set(operators)


def test_auto_says_why_it_took_the_cpu(without_gpu):
    assert Detector().choice.startswith("int8 on the CPU, because CUDA is unavailable: ")


@pytest.mark.parametrize(("device", "name"), [("cuda", "CUDA"), ("tensorrt", "TensorRT")])
def test_a_gpu_that_is_asked_for_is_never_replaced_by_the_cpu(without_gpu, device, name):
    with pytest.raises(DeviceError, match=f"{name} is unavailable: "):
        Detector(device=device)


@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_nor_when_the_driver_answers_and_the_libraries_fail(
    without_gpu, monkeypatch, free_model, tmp_path, device
):
    monkeypatch.setattr(gpus, "count", lambda: 1)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(DeviceError, match="is unavailable"):
        Detector(free_model, device=device)
    assert Detector(free_model).backend.provider == sessions.CPU


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "50000 100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
    ],
)
def test_cores_follow_the_containers_quota(tmp_path, files, limited):
    unlimited = usable_cores(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (1 if limited else unlimited)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"labels": VOC[:5]}, r"returns \[7, 7, 30\].*5 classes"),
        ({"width": 64}, "does not run"),
        ({"format": 99}, "upgrade lookonce"),
        ({"labels": ()}, "broken model card: labels"),
    ],
)
def test_a_card_that_does_not_match_its_graph(free_model, tmp_path, change, cause):
    model = onnx.load(free_model)
    card = Card(name="x", network="x", labels=VOC).model_copy(update=change)
    onnx.helper.set_model_props(model, {"lookonce": card.model_dump_json()})
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(ModelError, match=cause):
        Detector(tmp_path / "model.onnx", device="cpu")


def test_other_unusable_models(tmp_path, free_model):
    (tmp_path / "cut.onnx").write_bytes(embedded.INT8.read_bytes()[:100_000])
    with pytest.raises(ModelError, match=r"cannot load .*cut.onnx"):
        Detector(tmp_path / "cut.onnx")
    with pytest.raises(UnknownModelError, match="no model nothing"):
        Detector("nothing")
    with pytest.raises(OptionError, match="multiple of 64"):
        Detector(size=300)
    with pytest.raises(OptionError, match="only runs at 448×448"):
        Detector(free_model, size=256)


def test_weights_are_widened_only_where_sums_saturate(monkeypatch, jpeg, expected):
    def widened():
        session = sessions.cpu_session(embedded.INT8, Card(name="x", network="x", labels=VOC), 1)
        with contextlib.suppress(RuntimeError):
            return session.get_session_options().get_session_config_entry(
                "session.x64quantprecision"
            )

    has_vnni = "vnni" in Path("/proc/cpuinfo").read_text()
    assert not (has_vnni and widened())
    monkeypatch.setattr(sessions, "int8_saturates", lambda: True)
    assert widened() == "1"
    assert_same_object(Detector(device="cpu").detect(jpeg), expected)


def test_a_processor_without_vnni_gives_the_same_detections(photos):
    """qemu presents a plain AVX2 processor."""
    code = (
        "import sys; from lookonce_models import detector;"
        "from lookonce_models.backends import sessions;"
        "model = detector.Detector(device='cpu', size=128, cores=1);"
        "print(sessions.int8_saturates(), model.detect(sys.argv[1]).model_dump_json())"
    )
    emulator = [program("qemu-x86_64"), "-cpu", "Haswell", os.path.realpath(sys.executable)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [*emulator, "-c", code, photos / "cat.jpg"]
    saturates, reply = subprocess.check_output(command, env=environment, text=True).split(" ", 1)
    [emulated, *_] = json.loads(reply)["detections"]
    [native, *_] = Detector(device="cpu", size=128).detect(photos / "cat.jpg").detections
    assert (saturates, emulated["label"]) == ("True", "cat")
    assert emulated["confidence"] == pytest.approx(native.confidence, abs=0.002)
    assert emulated["box"] == pytest.approx(dict(native.box), abs=0.5)
