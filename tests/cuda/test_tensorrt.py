"""The cache of engines. TensorRT itself has no stand-in."""

import threading

import numpy as np
import onnx
import pytest

from lookonce_models.backends.tensorrt import engine_cache
from lookonce_models.errors import OptionError
from tests.graphs import constant_model


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def folder_of(path, case="1"):
    with engine_cache(path, case) as folder:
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
        with engine_cache(free_model, "1") as folder:
            (folder / name).touch()
            if fails:
                raise InterruptedError

    with pytest.raises(InterruptedError):
        build("half.engine", fails=True)
    build("whole.engine")
    assert [path.name for path in folder_of(free_model).glob("*.engine")] == ["whole.engine"]


def test_a_second_builder_waits_for_the_first(free_model):
    second = threading.Thread(target=folder_of, args=[free_model])
    with engine_cache(free_model, "1"):
        second.start()
        second.join(0.3)
        assert second.is_alive()
    second.join()


def test_a_cache_that_cannot_be_written_names_the_cure(free_model, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(OptionError, match="set XDG_CACHE_HOME"):
        folder_of(free_model)
