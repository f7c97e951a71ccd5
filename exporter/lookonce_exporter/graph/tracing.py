"""Trace a network into an ONNX graph."""

import logging
import warnings

import onnx
import torch
from torch import nn

from lookonce_models.card import Card

INPUT, OUTPUT = "images", "output"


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
