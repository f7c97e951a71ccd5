"""Reshape an int8 graph's first convolution, so that ONNX Runtime's fast kernel takes it.

That kernel needs channels in fours, and an image has three. Four pixels side by side are twelve
channels, in the very same bytes. The new filters give, for each such run, the outputs that the old
ones gave one after another, so the results are equal to the bit.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lookonce_models.loading import graphs
from lookonce_models.loading.graphs import TO_PIXELS, TO_PLANES

RUN, COLOURS = 4, 3
DEFAULTS: dict[str, Any] = {"group": 1, "dilations": [1, 1], "strides": [1, 1], "pads": [0] * 4}


def regroup(graph: onnx.GraphProto, width: int) -> None:
    """Make the first convolution read four pixels as twelve channels.

    For a graph whose first convolution reads its uint8 pixels. Any other is left as it is.
    """
    conv = next(node for node in graph.node if node.op_type == "Conv")
    given = DEFAULTS | graphs.attributes(conv)
    makers = graphs.makers(graph)
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    pixels, weights, *biases = (makers[name] for name in conv.input)
    [reader, *others] = (node for node in graph.node if conv.output[0] in node.input)

    kernel = numpy_helper.to_array(tensors[weights.input[0]])
    (down, across), (top, left, bottom, right) = given["strides"], given["pads"]
    is_plain = given["group"] == 1 and given["dilations"] == [1, 1] and not others
    is_tiled = width % RUN == RUN % across == 0 and 0 < kernel.shape[3] - left - right <= across
    if not (is_plain and is_tiled and reader.op_type == "QuantizeLinear"):
        return

    wide, before, after = _filters_for_runs(kernel, across, left)
    per_filter = [*weights.input[1:], *(name for bias in biases for name in bias.input)]
    values = {
        name: np.tile(numpy_helper.to_array(tensors[name]), RUN // across) for name in per_filter
    }
    for name, value in (values | {weights.input[0]: wide}).items():
        tensors[name].CopyFrom(numpy_helper.from_array(value, name))
    conv.ClearField("attribute")
    conv.attribute.append(helper.make_attribute("strides", [down, 1]))
    conv.attribute.append(helper.make_attribute("pads", [top, before, bottom, after]))

    _regroup_output(graph, makers[pixels.input[0]], RUN * COLOURS)
    _regroup_output(graph, reader, len(kernel))
    graph.ClearField("value_info")


def _filters_for_runs(
    kernel: NDArray[np.int8], stride: int, padding: int
) -> tuple[NDArray[np.int8], int, int]:
    """The filters, and how many runs they reach to the left and to the right."""
    filters, _, rows, columns = kernel.shape
    before = -(-padding // RUN)
    starts = range(RUN * before - padding, RUN * (before + 1) - padding, stride)
    runs = -(-(starts[-1] + columns) // RUN)
    wide = np.zeros((len(starts), filters, COLOURS, rows, runs * RUN), kernel.dtype)
    for shifted, start in zip(wide, starts, strict=True):
        shifted[..., start : start + columns] = kernel
    by_run = wide.reshape(-1, COLOURS, rows, runs, RUN).transpose(0, 4, 1, 2, 3)
    return by_run.reshape(-1, RUN * COLOURS, rows, runs), before, runs - before - 1


def _regroup_output(graph: onnx.GraphProto, node: onnx.NodeProto, channels: int) -> None:
    """ORT keeps int8 images channels-last, where this moves no byte."""
    name = node.output[0]
    node.output[0] = f"{name}/planes"
    if node.name == name:  # The last of the new steps takes that name.
        node.name = node.output[0]
    graph.initializer.append(
        numpy_helper.from_array(np.array([0, 0, -1, channels], np.int64), f"{name}/shape")
    )
    after = list(graph.node).index(node) + 1
    for step in (
        helper.make_node("Transpose", [f"{name}/regrouped"], [name], perm=TO_PLANES),
        helper.make_node("Reshape", [f"{name}/pixels", f"{name}/shape"], [f"{name}/regrouped"]),
        helper.make_node("Transpose", [f"{name}/planes"], [f"{name}/pixels"], perm=TO_PIXELS),
    ):
        step.name = step.output[0]
        graph.node.insert(after, step)
