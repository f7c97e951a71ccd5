import copy

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from lookonce_exporter.graph.calibration import observe
from lookonce_exporter.graph.rounding import correct_biases, equalise

CHANNELS = 8
FEEDS = [{"x": each} for each in np.random.default_rng(0).random((4, 1, CHANNELS, 6, 6), "f")]


def graph_of(seed, *steps):
    """Steps are (operator, inputs, output). A convolution's operator is its number of groups."""
    random, nodes, weights = np.random.default_rng(seed), [], []
    for operator, inputs, output in steps:
        if isinstance(operator, str):
            nodes.append(helper.make_node(operator, inputs, [output], output))
            continue
        uneven = 10 ** random.uniform(-1, 0, (CHANNELS, 1, 1, 1))
        kernel = uneven * random.normal(size=(CHANNELS, CHANNELS // operator, 1, 1))
        names = [f"{output}/kernel", f"{output}/bias"]
        weights += map(numpy_helper.from_array, map(np.float32, (kernel, uneven.ravel())), names)
        nodes.append(helper.make_node("Conv", [*inputs, *names], [output], output, group=operator))
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    graph = helper.make_graph(nodes, "test", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def values(model, name):
    return np.concatenate([each[name] for each in observe(model, [name], FEEDS)])


@pytest.mark.parametrize("seed", range(40))
def test_equalising_changes_no_answer_of_a_random_graph(seed):
    random, names, steps = np.random.default_rng(seed), ["x"], []
    for name in "abcdefgh":
        operator = [1, 1, 2, CHANNELS, "Relu", "Add", "Sigmoid"][random.integers(7)]
        others = [str(random.choice(names))] if operator == "Add" else []
        steps.append((operator, [names[-1], *others], name))
        names.append(name)
    model = graph_of(seed, *steps, (1, ["h"], "y"))
    before = values(model, "y")
    equalise(model, FEEDS)
    np.testing.assert_allclose(values(model, "y"), before, rtol=1e-3, atol=1e-4)


def test_the_channels_before_a_depthwise_layer_get_one_range():
    model = graph_of(0, (1, ["x"], "a"), (CHANNELS, ["a"], "y"))
    assert np.ptp(np.log(np.abs(values(model, "a")).max(axis=(0, 2, 3)))) > 1
    equalise(model, FEEDS)
    assert np.ptp(np.log(np.abs(values(model, "a")).max(axis=(0, 2, 3)))) < 1e-3


@pytest.mark.parametrize("groups", [1, 2])
def test_a_corrected_bias_cancels_the_mean_error_of_rounded_weights(groups):
    exact = graph_of(0, (groups, ["x"], "y"))

    def mean_error(model):
        stored = model.graph.initializer[0]
        kernel = numpy_helper.to_array(stored)
        step = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True) / 127
        stored.CopyFrom(numpy_helper.from_array((kernel / step).round() * step, stored.name))
        return np.abs((values(model, "y") - values(exact, "y")).mean(axis=(0, 2, 3))).max()

    correct_biases(corrected := copy.deepcopy(exact), FEEDS, exact=())
    assert mean_error(corrected) < mean_error(copy.deepcopy(exact)) / 100
