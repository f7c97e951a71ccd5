"""What is spared a CPU must change no answer."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from lookonce_client.options import Options
from lookonce_models.backends import towers
from lookonce_models.backends.backend import Placement
from lookonce_models.backends.cpu import CpuBackend
from lookonce_models.loading import cutting, graphs, lightening, runtimes
from lookonce_models.loading.identify import Hints
from lookonce_models.loading.loader import open_network
from lookonce_models.pipeline import Pipeline

ONE_CORE = Placement("cpu", cores=1)


@pytest.fixture(scope="module")
def network(shared):
    return open_network(shared / "reference/onnx/yolov8n.onnx", Hints(size=320))


@pytest.fixture(scope="module")
def light(network):
    return lightening.lightened(network)


def test_the_boxes_leave_the_graph_and_nothing_is_enlarged_to_be_joined(light):
    assert [[layer.side for layer in each] for each in light.towers.values()] == [[3, 3, 1]] * 3
    nodes = graphs.read(light.source).graph.node
    enlarged = {node.output[0] for node in nodes if node.op_type == "Resize"}
    assert [node.op_type for node in nodes if enlarged.intersection(node.input)] == ["Add"] * 2


def test_any_cells_of_any_grid_get_the_whole_layers_values(network, light, monkeypatch):
    monkeypatch.setattr(towers, "CHUNK", 7)
    random = np.random.default_rng(0)
    backends = [each.on(CpuBackend, ONE_CORE) for each in (light, network)]
    for rows, columns in [(1, 1), (1, 4), (3, 1), (4, 3)]:
        pixels = random.integers(256, size=(32 * rows, 32 * columns, 3), dtype=np.uint8)
        [lazy], [whole] = (each.run([{cutting.PIXELS: pixels}]) for each in backends)
        for name in light.towers:
            for share in (0, 0.02, 0.3, 1):
                cells = np.nonzero(random.random(whole[name].shape[:2]) < share)
                np.testing.assert_allclose(lazy[name][cells], whole[name][cells], atol=1e-3)


def test_a_photo_gets_the_same_answer_from_few_cells(network, astronaut, monkeypatch):
    card, backend, _ = runtimes.on_cpu(network, ONE_CORE)
    patches, run = [], towers.Layer.run
    monkeypatch.setattr(
        towers.Layer, "run", lambda *given: patches.append(len(given[2])) or run(*given)
    )
    ours, theirs = (
        pipeline.detections(pipeline.run(astronaut, Options()))
        for pipeline in (Pipeline(card, backend), Pipeline(card, network.on(CpuBackend, ONE_CORE)))
    )
    assert len(ours) > 0
    np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=0.01)
    assert 0 < sum(patches) < 200  # Of 6,300.


def test_an_edit_that_is_wrong_is_not_used(network, monkeypatch, caplog):
    def without_padding(*given, neighbours=towers.Layer.neighbours):
        return neighbours(*given).clip(0)

    monkeypatch.setattr(towers.Layer, "neighbours", without_padding)
    with caplog.at_level(logging.INFO, "lookonce"):
        assert lightening.lightened(network) is network
    assert "did not give the same outputs" in caplog.text


def test_a_tower_ends_at_a_layer_that_is_not_plain(network):
    model = graphs.read(network.source)
    for node in model.graph.node:
        if node.op_type == "Sigmoid" and "/cv2.0.0/" in node.name:
            node.op_type = "Tanh"
    light = lightening.lightened(replace(network, source=model.SerializeToString()))
    assert [len(each) for each in light.towers.values()] == [2, 3, 3]


def test_a_narrow_tower_stays_in_the_graph(shared):
    network = open_network(shared / "reference/onnx/yolo26n.onnx", Hints())
    light = lightening.lightened(network)
    assert (light is network, light.towers) == (False, {})


def test_towers_hide_no_fast_shape(light):
    backend = CpuBackend(light.source, light.card, ONE_CORE)
    backend.fast_shapes = ((32, 64),)
    assert towers.WithTowers(backend, light.towers).fast_shapes == ((32, 64),)


def test_an_int8_graph_is_left_as_it_is(network, monkeypatch):
    monkeypatch.delattr(lightening, "lightened")
    _, backend, _ = runtimes.on_cpu(network.changed(precision="int8"), ONE_CORE)
    assert isinstance(backend, CpuBackend)
