"""OpenVINO as the CPU's second runtime."""

import subprocess
import sys

import pytest

from lookonce import Detector
from lookonce_client.options import Options
from lookonce_models.backends import openvino
from lookonce_models.backends.openvino import OpenVinoBackend
from lookonce_models.errors import DeviceError
from lookonce_models.loading import runtimes
from lookonce_server.process import workers
from lookonce_server.settings import Settings
from tests.graphs import brightness_model, tiny_yolo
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
    monkeypatch.setattr(runtimes, "compare", lambda _: trial)
    detector = Detector(model)
    assert detector.backend.device == device
    assert why in detector.choice


def test_other_answers_are_noticed(model, monkeypatch):
    def run(self, inputs, run=OpenVinoBackend.run, **options):
        return [{name: -each for name, each in row.items()} for row in run(self, inputs)]

    assert "kept to fp32" not in Detector(model, device="openvino").choice
    monkeypatch.setattr(OpenVinoBackend, "run", run)
    assert "kept to fp32" in Detector(model, device="openvino").choice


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
from lookonce_models.backends.openvino import runtime
list(ThreadPoolExecutor(2).map(lambda _: runtime().Core, range(2)))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
