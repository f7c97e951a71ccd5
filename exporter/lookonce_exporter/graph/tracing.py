"""Trace a network into an ONNX graph, and find one's way around the graph."""

import logging
import warnings
from collections.abc import Iterable

import onnx
import torch
from torch import nn

from lookonce_models.card import Card

INPUT, OUTPUT = "images", "output"
WEIGHTED = ("Conv", "Gemm", "MatMul")


def trace(network: nn.Module, card: Card) -> onnx.ModelProto:
    """The fp32 graph, with normalisation layers folded into their convolutions."""
    # The backend fixes these dimensions by name.
    free = {0: "batch"} | ({1: "height", 2: "width"} if card.size_step else {})
    # PyTorch takes any dimension of 1 for a constant, so the example has several cells.
    side = 3 * card.size_step if card.size_step else None
    example = torch.zeros(2, side or card.height, side or card.width, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            (example,),
            input_names=[INPUT],
            output_names=card.outputs,
            dynamic_shapes=[free],
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The tracer's notes hold stack traces, with the paths of this machine.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    for tensor in graph.initializer:
        tensor.ClearField("metadata_props")
    return model


def ancestors(graph: onnx.GraphProto, tensors: Iterable[str]) -> list[onnx.NodeProto]:
    """The nodes that compute `tensors`, in the graph's order."""
    needed, found = set(tensors), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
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
    """Remove what the output no longer depends on."""
    nodes = ancestors(graph, [output.name for output in graph.output])
    used = {name for node in nodes for name in (*node.input, *node.output)}
    kept = {node.name for node in nodes}
    for field, names in ((graph.node, kept), (graph.initializer, used), (graph.value_info, used)):
        for index in reversed(range(len(field))):
            if field[index].name not in names:
                del field[index]
