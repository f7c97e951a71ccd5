"""OpenVINO as the CPU's second runtime."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from time import sleep

import numpy as np
import pytest

from lookonce import Detector
from lookonce_client.options import Options
from lookonce_models.backends import openvino, openvino_edits
from lookonce_models.backends.backend import Placement
from lookonce_models.backends.openvino import OpenVinoBackend
from lookonce_models.errors import DeviceError
from lookonce_models.imaging.fitting import input_shape
from lookonce_models.loading import runtimes
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import open_network
from lookonce_server.process import workers
from lookonce_server.settings import Settings
from tests.graphs import brightness_model, constant_model, tiny_yolo
from tests.support import assert_same_object, lacking


@pytest.fixture
def model(tmp_path):
    if not openvino.is_installed():
        lacking("the openvino extra")
    return tiny_yolo(tmp_path / "x.onnx")


def test_it_detects_what_onnx_runtime_does_in_images_of_any_shape(model, shared, cat, astronaut):
    path = shared / "reference/onnx/yolo26n.onnx"
    ours, theirs = (Detector(path, device=device, size=320) for device in ("cpu", "openvino"))
    assert (theirs.backend.device, theirs.choice) == ("openvino", "fp32 on the CPU; OpenVINO")
    images = [cat, astronaut] * 3
    for actual, image in zip(theirs.detect_many(images), images, strict=True):
        assert_same_object(actual, ours.detect(image))


def test_it_runs_a_graph_that_was_not_rewritten(model, astronaut):
    path = brightness_model(model, shape=(2, 3, "h", "w"))
    assert_same_object(
        *(Detector(path, device=each).detect(astronaut) for each in ("openvino", "cpu"))
    )


def test_a_fixed_batch_is_filled_with_different_images(model, monkeypatch, astronaut):
    path = brightness_model(model, shape=(3, 3, 64, 64))
    pipeline = Detector(path, device="openvino").pipeline
    images = [astronaut, astronaut.point(lambda level: level // 2)]
    alone = [pipeline.run(image, Options()).outputs[0]["output"].tolist() for image in images]
    runs, request = [], openvino.runtime().InferRequest

    def infer(*arguments, infer=request.infer, **options):
        runs.append(1)
        return infer(*arguments, **options)

    monkeypatch.setattr(request, "infer", infer)
    tasks = pipeline.infer([pipeline.prepare(image, Options()) for image in images])
    assert ([task.outputs[0]["output"].tolist() for task in tasks], len(runs)) == (alone, 1)


@pytest.mark.parametrize(
    ("trial", "device", "why"),
    [
        ((True, 0.03, 0.02), "openvino", "OpenVINO, because it agrees, and takes 20.0 ms"),
        ((True, 0.021, 0.02), "cpu", "because OpenVINO is not clearly faster"),
        ((False, 0.03, 0.02), "cpu", "could not be shown to agree"),
    ],
)
def test_auto_takes_it_only_if_it_is_faster_and_agrees(model, monkeypatch, trial, device, why):
    monkeypatch.setattr(runtimes, "compare", lambda *_: trial)
    detector = Detector(model)
    assert detector.backend.device == device
    assert why in detector.choice


@pytest.mark.parametrize("in_fp32_too", [False, True])
def test_other_answers_are_never_served(model, monkeypatch, in_fp32_too):
    def run(self, inputs, run=OpenVinoBackend.run, **options):
        sign = 1 if self._exact and not in_fp32_too else -1
        return [{name: sign * each for name, each in row.items()} for row in run(self, inputs)]

    assert "kept to fp32" not in Detector(model, device="openvino").choice
    monkeypatch.setattr(OpenVinoBackend, "run", run)
    monkeypatch.setattr(runtimes, "MIN_SPEED_UP", 0)
    assert Detector(model).backend.device == "cpu"
    if in_fp32_too:
        with pytest.raises(DeviceError, match=r"could not be shown to agree.*device `cpu`"):
            Detector(model, device="openvino")
    else:
        assert "kept to fp32" in Detector(model, device="openvino").choice


def test_with_no_boxes_to_compare_float_is_served_and_int8_is_not(model):
    network = open_network(constant_model(model, (1, 6, 84)), Hints())
    assert "kept to fp32" in runtimes.on_cpu(network, Placement("openvino"))[2]
    with pytest.raises(DeviceError, match="could not be shown to agree"):
        runtimes.on_cpu(network.changed(precision="int8"), Placement("openvino"))


def test_the_embedded_model_has_no_trial(model, monkeypatch):
    monkeypatch.delattr(runtimes, "compare")
    assert Detector().backend.device == "cpu"


def test_without_the_extra_only_asking_for_it_is_an_error(model, monkeypatch):
    monkeypatch.setattr(openvino, "is_installed", lambda: False)
    openvino.runtime.cache_clear()
    assert "OpenVINO" not in Detector(model).choice
    with pytest.raises(DeviceError, match=r"OpenVINO is unavailable.*`openvino` extra"):
        Detector(model, device="openvino")


def test_several_workers_are_given_one_choice(model):
    first, second = workers.divide(Settings(models=(str(model), "default"), workers=2), [])
    assert first.models == second.models
    assert first.models[0].device in ("cpu", "openvino")
    assert not first.tries_gpu


def crash(*_):
    os._exit(1)


def test_a_trial_that_crashes_leaves_onnx_runtime(model, monkeypatch, caplog):
    monkeypatch.setattr(workers, "_runtime_of", crash)
    first, _ = workers.divide(Settings(models=(str(model),), workers=2), [])
    assert first.models[0].device == "cpu"
    assert "the process that tried OpenVINO crashed" in caplog.text


def test_waiting_for_a_core_does_not_count_in_the_trial(model, monkeypatch):
    network = open_network(model, Hints())
    backend = OpenVinoBackend(network.source, network.card, runtimes.ONE_CORE)
    monkeypatch.setattr(backend, "run", lambda inputs, run=backend.run: sleep(0.2) or run(inputs))
    assert runtimes.compare(network, backend)[2] < 0.2


@pytest.mark.parametrize(("megabytes", "count"), [(12, 5), (45, 3), (105, 1), (275, 0)])
def test_a_larger_model_has_fewer_fixed_shapes(model, megabytes, count):
    card, weights = open_network(model, Hints(640)).card, model.with_name("weights")
    weights.touch()
    os.truncate(weights, megabytes * 10**6)
    commonest = [(640, 640), (352, 640), (480, 640), (416, 640), (640, 480)]
    assert openvino.fixed_shapes(weights, card) == tuple(commonest[:count])


def test_however_many_shapes_come_few_are_compiled_and_answers_stay(model, monkeypatch, cat):
    pipeline, compiled = Detector(model, device="openvino", size=320, cores=2).pipeline, []

    def compile_(shape, is_wide, compile_=pipeline.backend._compile):
        compiled.append(shape[:2])
        return compile_(shape, is_wide)

    def answers(sizes, alone):
        tasks = {size: pipeline.run(cat.resize(size), Options(), alone=alone) for size in sizes}
        return {size: pipeline.detections(task).xyxy.tolist() for size, task in tasks.items()}

    monkeypatch.setattr(pipeline.backend, "_compile", compile_)
    sizes = [(320, rows) for rows in range(32, 320, 32)]
    first = answers(sizes, alone=False)
    assert compiled[::2] == compiled[1::2] == [(-1, -1), (192, 320), (224, 320), (256, 320)]
    assert answers(sizes[::-1], alone=True) == first
    assert len(compiled) == 8


def test_a_shape_that_is_being_compiled_holds_up_no_other(model, monkeypatch, cat):
    pipeline, began, may_end = Detector(model, device="openvino").pipeline, Event(), Event()

    def compile_(shape, is_wide, compile_=pipeline.backend._compile):
        if not began.is_set():
            began.set()
            assert may_end.wait(30)
        return compile_(shape, is_wide)

    monkeypatch.setattr(pipeline.backend, "_compile", compile_)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(pipeline.run, cat.resize((400, 300)), Options())
        began.wait(30)
        pipeline.run(cat.resize((300, 400)), Options())
        may_end.set()
        first.result()


def test_the_cheaper_silu_is_within_a_thousandth_everywhere(model):
    runtime, logits = openvino.runtime(), np.float32([*np.arange(-200, 200, 0.01), -1e30, 1e30])
    steps = runtime.opset13
    given = steps.parameter(logits.shape, np.float32)
    graph = runtime.Model([steps.multiply(given, steps.sigmoid(given))], [given])
    openvino_edits.speed_up(graph, steps)
    assert "Sigmoid" not in {node.get_type_name() for node in graph.get_ordered_ops()}
    compiled = runtime.Core().compile_model(graph, "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
    exact = logits * (1 + np.tanh(logits / 2)) / 2
    np.testing.assert_allclose(compiled(logits)[0], exact, atol=0.001)


def test_its_telemetry_is_never_imported(model):
    code = """
import sys
def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "os.fork"):
        raise SystemExit(event)
sys.addaudithook(forbid)
sys.modules["openvino_telemetry"] = None  # So that a failing test sends nothing either.
from lookonce import Detector
Detector(sys.argv[1], device="openvino")
imported = [name for name, module in sys.modules.items() if module and "openvino" in name]
print([name for name in imported if "telemetry" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", code, model], text=True) == "[]\n"


def test_two_threads_can_import_it_at_once(model):
    code = """
import sys
sys.modules["openvino_telemetry"] = None
from concurrent.futures import ThreadPoolExecutor
from lookonce_models.backends.backend import Placement
from lookonce_models.backends.openvino import runtime
list(ThreadPoolExecutor(2).map(lambda _: runtime().Core, range(2)))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_only_a_gate_on_its_own_input_is_taken_for_a_silu(model):
    steps = openvino.runtime().opset13
    given = steps.parameter([4], np.float32)
    gated = steps.multiply(given, steps.sigmoid(steps.negative(given)))
    graph = openvino.runtime().Model([gated], [given])
    openvino_edits.speed_up(graph, steps)
    assert "Sigmoid" in {node.get_type_name() for node in graph.get_ordered_ops()}


@pytest.mark.parametrize(
    ("exact", "precision", "size", "is_edited"),
    [
        (False, "fp32", 128, True),
        (True, "fp32", 128, False),
        (False, "int8", 128, False),
        (False, "fp32", 32, False),
    ],
)
def test_the_edits_are_only_for_a_fixed_shape_in_bf16(
    model, monkeypatch, exact, precision, size, is_edited
):
    network, edits = open_network(model, Hints()).changed(precision=precision), []
    runtime = openvino.runtime()
    monkeypatch.setattr(runtime.Core, "get_property", lambda *_: runtime.Type.bf16)
    monkeypatch.setattr(openvino, "speed_up", lambda *given: edits.append(given))
    backend = OpenVinoBackend(network.source, network.card, runtimes.ONE_CORE, exact)
    backend.run([{network.card.inputs[0]: np.zeros((size, size, 3), np.uint8)}])
    assert bool(edits) == is_edited


def test_an_image_is_padded_to_the_least_fast_shape_that_holds_it_and_is_near(model):
    card = open_network(model, Hints(640)).card
    shapes = openvino.fixed_shapes(model, card)
    card = card.model_copy(update={"trims_padding": True, "fast_shapes": shapes})
    padded = {
        (640, 384): (416, 640),
        (576, 640): (640, 640),
        (640, 256): (256, 640),
        (64, 640): (640, 64),
    }
    assert {size: input_shape(*size, card) for size in padded} == padded
