"""Find one's way around an ONNX graph, and make small changes to it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lookonce_models.backends.backend import Source
from lookonce_models.utils.arrays import Tensor

WEIGHTED = ("Conv", "Gemm", "MatMul")
# Transpositions from [N, H, W, C] to [N, C, H, W], and back.
TO_PLANES, TO_PIXELS = [0, 3, 1, 2], [0, 2, 3, 1]


def read(source: Source) -> onnx.ModelProto:
    return onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)


def ancestors(graph: onnx.GraphProto, tensors: Iterable[str]) -> list[onnx.NodeProto]:
    """The nodes that compute `tensors`, in the graph's order."""
    needed, found = set(tensors), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            found.append(node)
    return found[::-1]


def tail(graph: onnx.GraphProto) -> list[str]:
    """The output layers and all after them, which need full precision to place a box."""
    # YOLOv8 decodes its boxes with a convolution of one fixed filter, which is no layer.
    decoding = {tensor.name for tensor in graph.initializer if tensor.dims[:1] == [1]}
    layers = (
        node for node in graph.node if node.op_type in WEIGHTED and node.input[1] not in decoding
    )
    weighted_inputs = [name for node in layers for name in node.input]
    hidden = {node.name for node in ancestors(graph, weighted_inputs)}
    return [node.name for node in graph.node if node.name not in hidden]


def prune(graph: onnx.GraphProto) -> None:
    """Remove what the outputs no longer depend on."""
    nodes = ancestors(graph, [output.name for output in graph.output])
    used = {name for node in nodes for name in (*node.input, *node.output)}
    for index in reversed(range(len(graph.node))):
        if used.isdisjoint(filter(None, graph.node[index].output)):
            del graph.node[index]
    for field in (graph.initializer, graph.value_info):
        for index in reversed(range(len(field))):
            if field[index].name not in used:
                del field[index]


def makers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """The node that computes each tensor."""
    return {name: node for node in graph.node for name in node.output}


def constants(graph: onnx.GraphProto) -> dict[str, Tensor]:
    """The values of the initialisers and of the `Constant` nodes."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]]
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def add_constant(graph: onnx.GraphProto, name: str, value: Tensor) -> str:
    graph.initializer.append(numpy_helper.from_array(value, name))
    return name


def new_node(operator: str, inputs: list[str], output: str, **given: Any) -> onnx.NodeProto:
    """A node that is named after its one output."""
    return helper.make_node(operator, inputs, [output], output, **given)


def widen(graph: onnx.GraphProto) -> None:
    """Make every float16 in the graph float32."""
    _retype(graph, TensorProto.FLOAT16, TensorProto.FLOAT, set())


def halve(graph: onnx.GraphProto) -> None:
    """Make every float32 in the graph float16, except where ONNX allows only float32."""
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    _retype(graph, TensorProto.FLOAT, TensorProto.FLOAT16, scales)


def _retype(graph: onnx.GraphProto, old: int, new: int, kept: set[str]) -> None:
    given = [each for node in graph.node if node.output[0] not in kept for each in node.attribute]
    for tensor in (*graph.initializer, *(each.t for each in given)):
        if tensor.data_type == old and tensor.name not in kept:
            with np.errstate(over="ignore"):  # What overflows is found when the graph is tried.
                value = numpy_helper.to_array(tensor).astype(helper.tensor_dtype_to_np_dtype(new))
            tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))
    for attribute in given:
        if attribute.name == "to" and attribute.i == old:
            attribute.i = new
    for each in (*graph.input, *graph.output, *graph.value_info):
        if each.type.tensor_type.elem_type == old:
            each.type.tensor_type.elem_type = new
