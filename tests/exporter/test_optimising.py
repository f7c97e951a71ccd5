"""`lookonce optimize`, and the quantiser that it shares with `export`."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

from lookonce import Detector
from lookonce_exporter import measuring, optimising
from lookonce_exporter.graph import calibration
from lookonce_exporter.graph.quantiser import Quantiser
from lookonce_models.backends import openvino
from lookonce_models.datasets import Dataset, read_photos
from lookonce_models.errors import DatasetError, OptionError
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import find_network
from tests.graphs import tiny_yolo
from tests.support import cli


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cat, astronaut, motorcycle):
    folder = tmp_path_factory.mktemp("turned")
    for index, image in enumerate([cat, astronaut, motorcycle] * 3):
        image.rotate(4 * index).resize((160, 120)).save(folder / f"{index}.jpg")
    return folder


@pytest.fixture
def model(tmp_path):
    return tiny_yolo(tmp_path / "x.onnx")


def search_of(model, folder, max_loss=2, dataset=None):
    network = find_network(model, Hints())
    return optimising.Search(network, sorted(folder.iterdir()), dataset, max_loss)


def test_a_sample_reaches_the_end_of_its_list():
    assert calibration.spread(range(7), 4) == [0, 1, 3, 5]
    assert calibration.spread(range(2), 4) == [0, 1]


def test_it_writes_a_file_that_serves_with_no_pytorch(model, folder, tmp_path, cat):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnx_ir', 'matplotlib']));"
        "from lookonce.cli import main; main()"
    )
    out, before = tmp_path / "fast.onnx", model.read_bytes()
    command = [sys.executable, "-c", code, "optimize", model, "--images", folder, "--out", out]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Calibrating int8 on 2 photos" in run.stderr
    assert "Leaving out" not in run.stderr
    assert "for 7 photos, against the original's own" in run.stdout
    assert f"serve --model {out} --device" in run.stdout
    assert Detector(out, device="cpu").detect(cat).detections
    assert model.read_bytes() == before


@pytest.mark.parametrize(
    ("max_loss", "form"), [(0, (128, "fp32")), (1.5, (96, "fp32")), (2, (96, "int8"))]
)
def test_the_fastest_form_within_the_loss_is_written(model, folder, monkeypatch, max_loss, form):
    def milliseconds(pipeline, photos):
        return pipeline.card.width * (0.9 if pipeline.card.precision == "int8" else 1)

    def accuracy(pipeline, dataset):
        return {128: 90, 96: 89, 64: 80}[pipeline.card.width] - (pipeline.card.precision == "int8")

    monkeypatch.setattr(openvino, "is_installed", lambda: False)
    monkeypatch.setattr(measuring, "milliseconds", milliseconds)
    monkeypatch.setattr(measuring, "weighted_ap", accuracy)
    search = search_of(model, folder, max_loss)
    list(search.run())
    search.write(out := model.with_name("fast.onnx"))
    card = Detector(out, device="cpu").card
    assert (card.width, card.precision) == form


def test_it_says_by_how_much_to_lower_a_threshold(model, folder, monkeypatch):
    search = search_of(model, folder)
    assert search.lower_thresholds() == {}
    search.trials.append(replace(search.trials[0], milliseconds=0))
    assert search.lower_thresholds() == {}
    scores = iter([np.array([0.9, 0.6, 0.3, 0.1]), np.array([0.8, 0.4, 0.24, 0.2])])
    monkeypatch.setattr(measuring, "scores", lambda *_: next(scores))
    assert search.lower_thresholds() == {0.5: 0.4}


def test_it_checks_on_other_photos_than_it_calibrates_on(model, folder):
    search = search_of(model, folder)
    assert len({*search.calibration, *(each.path for each in search.checked.samples)}) == 9
    assert len(search.calibration) + len(search.checked.samples) == 9

    labelled = Dataset(search.checked.labels, search.checked.samples[:4])
    with_data = search_of(model, folder, dataset=labelled)
    assert with_data.checked.samples == labelled.samples
    assert not {each.path for each in labelled.samples} & set(with_data.calibration)
    with pytest.raises(DatasetError, match="all images that --data scores"):
        search_of(model, folder, dataset=Dataset(labelled.labels, read_photos(folder)))


def test_what_it_cannot_judge_or_would_overwrite_is_refused(model, folder, photos):
    with pytest.raises(DatasetError, match="too few photos"):
        search_of(model, photos)
    with pytest.raises(DatasetError, match="is sure of only"):
        search_of("default", folder)
    with pytest.raises(OptionError, match="would overwrite"):
        cli("optimize", model, "--images", folder, "--out", model)


def test_a_file_that_cannot_be_written_is_refused_before_the_search(model, folder, monkeypatch):
    monkeypatch.delattr(optimising.Search, "run")
    with pytest.raises(FileExistsError):
        cli("optimize", model, "--images", folder, "--out", model / "fast.onnx")


def test_a_sensitive_layer_is_left_in_float(model, folder):
    # One channel a thousand times too large, and divided again, leaves the others no int8 steps.
    loaded = onnx.load(model)
    graph, gains = loaded.graph, np.float32([1000, 1, 1, 1, 1, 1]).reshape(6, 1, 1)
    index, node = next(each for each in enumerate(graph.node) if each[1].output[0] == "features8")
    node.output[0] = "uneven"
    graph.node.insert(index + 1, make_node("Mul", ["uneven", "inverse"], ["features8"]))
    graph.initializer.append(numpy_helper.from_array(1 / gains, "inverse"))
    weights = next(each for each in graph.initializer if each.name == node.input[1])
    uneven = numpy_helper.to_array(weights) * gains[..., None]
    weights.CopyFrom(numpy_helper.from_array(uneven, weights.name))
    onnx.save(loaded, model)

    quantiser = Quantiser(find_network(model, Hints()), sorted(folder.iterdir()))
    whole, spared = (quantiser.change_in(quantiser.for_onnx_runtime(each)) for each in (0, 1 / 12))
    assert spared < whole / 2


@pytest.mark.parametrize("activation", [["Relu"], ["Clip", "zero", "one"]])
def test_an_activation_is_not_lost_with_the_rounding_that_did_its_work(model, folder, activation):
    loaded = onnx.load(model)
    graph, (operator, *bounds) = loaded.graph, activation
    for name, value in (("zero", 0), ("one", 1)):
        graph.initializer.append(numpy_helper.from_array(np.float32(value), name))
    for index, node in reversed(list(enumerate(graph.node))):
        if (name := node.output[0]).startswith("features"):
            node.output[0] = f"{name}/raw"
            graph.node.insert(index + 1, make_node(operator, [*node.output, *bounds], [name]))
    onnx.save(loaded, model)

    quantiser = Quantiser(find_network(model, Hints()), sorted(folder.iterdir()))
    rounded = quantiser.change_in(quantiser.for_onnx_runtime(0))
    assert quantiser.change_in(quantiser.for_openvino(0)) < 1.5 * rounded
