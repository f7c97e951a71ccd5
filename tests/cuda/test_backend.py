"""ONNX Runtime's CUDA provider, on the stand-in."""

import ctypes.util
import json
import os
from collections import Counter

import onnx
import pytest

from lookonce_models import embedded
from tests.cuda import stand_in
from tests.cuda.stand_in import SITE, Machine

MIB = 2**20
IMAGE_BYTES, OUTPUT_BYTES = 448 * 448 * 3, 7 * 7 * 30 * 4
LOAD = """
import logging
from lookonce import Detector, LookonceError
logging.disable()
try:
    detector = Detector(**json.loads(sys.argv[1]))
except LookonceError as error:
    print(json.dumps(str(error)))
    sys.exit()
backend = detector.backend
print(json.dumps([detector.choice, backend.cuda_graphs, backend.max_batch]))
"""
ON_CUDA = "fp16 on CUDA, because it works here"


@pytest.fixture(scope="module")
def session(libraries, tmp_path_factory):
    """The calls of a process that loads the default model, runs three images, and drops it."""
    machine = Machine(libraries, tmp_path_factory.mktemp("machine"))
    script = """
from lookonce_models.backends import cuda
from lookonce_models.loading.probes import probes
backend.run(probes(detector.card))
del detector, backend
cuda.memory(0), cuda.memory(0)  # Freeing the sessions queues the freeing of their slots.
"""
    loaded = machine.python(LOAD + script, "{}")
    return loaded, machine.calls()


def test_the_default_graph_is_captured_whole_at_each_size_within_a_gibibyte(session):
    (choice, has_graphs, max_batch), calls = session
    assert (choice, has_graphs) == (ON_CUDA, True)
    assert max_batch >= 8
    assert Counter(call.name for call in calls)["capture"] == max_batch.bit_length()
    assert max(call.held for call in calls) <= 1024 * MIB


def test_a_batch_is_one_replay_between_pinned_copies_without_padding_or_the_gil(session):
    _, calls = session
    last = max(index for index, call in enumerate(calls) if call.name == "replay")
    before, _, *batch = calls[last - 6 : last + 4]
    assert before.name == "device>pinned"  # The end of the batch before.
    assert [(call.name, call.bytes) for call in batch[::2]] == [
        ("pinned>device", 3 * IMAGE_BYTES),
        ("device>device", 3 * IMAGE_BYTES),
        ("replay", 0),
        ("device>pinned", 3 * OUTPUT_BYTES),
    ]
    assert [call.name for call in batch[1::2]] == ["sleep"] * 4
    assert not any(call.holds_gil for call in batch)


def test_no_wait_spins_and_each_convolution_is_planned_once_for_each_size(session):
    (*_, max_batch), calls = session
    counts = Counter(call.name for call in calls)
    graph = onnx.load(embedded.FP16, load_external_data=False).graph
    convolutions = sum(node.op_type == "Conv" for node in graph.node)
    assert (counts["spin"], counts["plan"]) == (0, convolutions * max_batch.bit_length())


def test_one_thread_does_all_but_upload_and_frees_the_sessions(session):
    (*_, max_batch), calls = session
    calls = [call for call in calls if call.name not in ("pinned>device", "sleep")]
    last = max(index for index, call in enumerate(calls) if call.name == "replay")
    [thread] = {call.thread for call in calls[: last + 1]}
    *_, freed = (call for call in calls if call.thread == thread)
    # ORT keeps the arena of the bound tensors, which grows by doubling.
    assert freed.held < 4 * (2 * max_batch - 1) * IMAGE_BYTES < calls[last].held / 3
    assert sum(call.bytes for call in calls if call.thread != thread) <= freed.held


def test_the_default_model_still_runs_on_a_card_of_400_mib(machine):
    small = machine(mib=400)
    assert small.python(LOAD, "{}")[:2] == [ON_CUDA, True]
    assert "out-of-memory" not in {call.name for call in small.calls()}


def test_running_out_halves_the_batch_and_frees_what_failed(machine):
    small = machine(mib=360)
    *_, max_batch = small.python(LOAD, '{"max_batch": 32}')
    calls = small.calls()
    failed = min(index for index, call in enumerate(calls) if call.name == "out-of-memory")
    assert max_batch == 16
    assert Counter(call.name for call in calls)["capture"] == max_batch.bit_length()
    assert any(call.name == "free" and call.thread == calls[0].thread for call in calls[failed:])


@pytest.mark.parametrize(
    ("cards", "given", "cause"),
    [
        ({"driver": 12040}, "", "the NVIDIA driver is too old for CUDA 13; install 580 or later"),
        ({"capability": 61}, "", "GPU 0 has compute capability 6.1, and CUDA 13 needs 7.5; use"),
        ({"capability": 100}, "", "this ONNX Runtime has no code for the compute capability of"),
        ({"mib": 8}, "", "GPU 0 is out of memory; free some"),
        ({"gpus": 2}, ', "gpu": 2', "there is no GPU 2; CUDA shows 2"),
    ],
)
def test_a_missing_requirement_is_named_with_its_cure(machine, cards, given, cause):
    error = machine(**cards).python(LOAD, f'{{"device": "cuda"{given}}}')
    assert error.startswith(f"CUDA is unavailable: {cause}")


@pytest.fixture(scope="module")
def driver_alone(tmp_path_factory):
    return stand_in.build(tmp_path_factory.mktemp("driver"), "driver.so")


@pytest.mark.parametrize("name", ["cudnn", "cublas", "curand", "nvrtc"])
def test_a_missing_library_is_named_with_the_extra(driver_alone, tmp_path, name):
    if ctypes.util.find_library(name):
        pytest.skip(f"this system has its own {name}")
    (tmp_path / "onnxruntime").symlink_to(SITE / "onnxruntime")
    for library in SITE.glob("nvidia/cu*/lib/*"):
        (link := tmp_path / library.relative_to(SITE)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(library)
    [missing] = tmp_path.glob(f"nvidia/cu*/lib/lib{name}.so.*")
    missing.unlink()
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    error = Machine(driver_alone, tmp_path).python(LOAD, '{"device": "cuda"}', PYTHONPATH=path)
    assert error == (
        f"CUDA is unavailable: {missing.name} is missing: "
        "it needs CUDA 13 and cuDNN 9; install lookonce's `cuda` extra"
    )


def test_a_failed_allocation_of_ours_does_not_fail_a_later_model(machine):
    code = """
from contextlib import suppress
from lookonce_models.backends import cuda_memory, cuda_threads
from lookonce_models.errors import GpuMemoryError
with suppress(GpuMemoryError):
    cuda_threads.call(0, lambda: cuda_memory.DeviceBlock(2**40))
"""
    assert machine().python(code + LOAD, '{"max_batch": 1}') == [ON_CUDA, True, 1]


def test_nvrtc_compiles_a_kernel(machine):
    code = """
import ctypes
from lookonce_models.backends import cuda_runtime
cuda_runtime.start(0)
nvrtc, program = ctypes.CDLL("libnvrtc.so.13"), ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void f() {}", None, 0, None, None)
without_driver = (ctypes.c_char_p * 1)(b"--no-cache")
print(nvrtc.nvrtcCompileProgram(program, 1, without_driver))
"""
    assert machine().python(code) == 0


def test_tensorrt_without_its_libraries_names_the_extra(machine):
    error = machine().python(LOAD, '{"device": "tensorrt"}')
    assert error.endswith("TensorRT 10, and no later one; install lookonce's `tensorrt` extra")


@pytest.mark.parametrize(
    ("visible", "rows"),
    [
        ("0,1,2", [[0, None], [1, 0.25], [2, 0.25]]),
        ("2,GPU-00", [[0, None], [2, 0.25]]),
        ("1,-1,2", [[1, 0.25]]),
    ],
)
def test_each_visible_gpu_reports_what_it_can(machine, visible, rows):
    code = """
from lookonce_models.backends import gpus
gpus.count()
print(json.dumps([[each.index, each.busy_share, each.total_bytes] for each in gpus.usage()]))
"""
    found = machine(gpus=3).python(code, CUDA_VISIBLE_DEVICES=visible)
    assert found == [[*row, 8192 * MIB] for row in rows]


def test_the_fp16_graph_casts_only_its_pixels_and_what_enters_its_tail():
    graph = onnx.load(embedded.FP16, load_external_data=False).graph
    casts = [node for node in graph.node if node.op_type == "Cast"]
    # The others are of stored weights, and are folded at load.
    assert len([each for each in casts if not each.input[0].endswith(("/stored", "/folded"))]) == 3
    # TensorRT takes uint8 only straight into a cast.
    assert {node.op_type for node in graph.node if "images" in node.input} == {"Cast", "Shape"}


@pytest.mark.parametrize(("agrees", "precision"), [(True, "fp16"), (False, "fp32")])
def test_a_fixed_yolo_gains_batches_and_if_it_agrees_fp16(
    libraries, tmp_path, shared, agrees, precision
):
    # The stand-in computes nothing, so its outputs cannot be judged.
    script = f"""from lookonce_models.loading import loader, proving
loader.agree = lambda *_: {agrees}
loader.answer = proving._check_outputs = lambda *_: None
"""
    script += LOAD + "assert not detector.card.trims_padding"
    given = {"model": str(shared / "reference/onnx/yolo26n.onnx"), "size": 64, "max_batch": 2}
    loaded = Machine(libraries, tmp_path).python(script, json.dumps(given))
    assert loaded == [f"{precision} on CUDA, because it works here", True, 2]
