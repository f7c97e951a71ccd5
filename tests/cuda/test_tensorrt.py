"""The cache of engines. TensorRT itself has no stand-in."""

import threading

import numpy as np
import onnx
import pytest

from lookonce_models.backends.tensorrt import Engines
from lookonce_models.errors import DeviceError, OptionError
from tests.graphs import constant_model


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def folder_of(path, case="1"):
    with Engines(path).folder(case) as folder:
        return folder


def test_each_case_and_each_set_of_external_weights_has_its_own_folder(tmp_path):
    path, weights = constant_model(tmp_path / "a.onnx", (1, 6, 84)), tmp_path / "a.weights"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location=weights.name)
    folders = [folder_of(path), folder_of(path), folder_of(path, "2")]
    weights.write_bytes(np.ones(6 * 84, np.float32).tobytes())
    assert folders[0] == folders[1]
    assert len({*folders, folder_of(path)}) == 3


def test_only_a_finished_build_is_kept(free_model):
    def build(name, fails=False):
        with Engines(free_model).folder("1") as folder:
            (folder / name).touch()
            if fails:
                raise InterruptedError

    with pytest.raises(InterruptedError):
        build("half.engine", fails=True)
    build("whole.engine")
    assert [path.name for path in folder_of(free_model).glob("*.engine")] == ["whole.engine"]


def test_a_model_is_hashed_once_for_all_its_batch_sizes(machine):
    code = """
from lookonce import Detector
from lookonce_models.backends import sessions, tensorrt
hashed, opened = [], []
hash_model, open_session = tensorrt.Engines._hash, sessions.gpu_session
tensorrt.Engines._hash = lambda self: hashed.append(1) or hash_model(self)
tensorrt.version = lambda: 10

def on_cuda(source, card, batch, providers):
    opened.append(providers.pop(sessions.TENSORRT)["trt_engine_cache_path"])
    return open_session(source, card, batch, providers)

sessions.gpu_session = on_cuda
Detector(device="tensorrt", max_batch=4)
print([len(hashed), len(set(opened))])
"""
    assert machine().python(code) == [1, 3]


def test_an_engine_is_not_kept_if_its_model_changed_meanwhile(tmp_path):
    engines = Engines(path := constant_model(tmp_path / "a.onnx", (1, 6, 84)))
    constant_model(path, (1, 7, 84))
    with pytest.raises(DeviceError, match="changed while"), engines.folder("1") as folder:
        (folder / "new.engine").touch()
    constant_model(path, (1, 6, 84))
    assert not list(folder_of(path).glob("*.engine"))


def test_a_second_builder_waits_for_the_first(free_model):
    second = threading.Thread(target=folder_of, args=[free_model])
    with Engines(free_model).folder("1"):
        second.start()
        second.join(0.3)
        assert second.is_alive()
    second.join()


def test_a_cache_that_cannot_be_written_names_the_cure(free_model, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(OptionError, match="set XDG_CACHE_HOME"):
        folder_of(free_model)
