"""Turn an fp32 graph into fp16 for CUDA, or into int8 for the CPU."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnx_ir
from onnx_ir.passes.common import IdentityEliminationPass
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from lookonce_exporter.graph import rounding, tracing
from lookonce_exporter.networks.layers import Normalise
from lookonce_models.errors import ModelError
from lookonce_models.utils.arrays import Tensors


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"):  # One for each weight that rounds to nothing.
        halved: onnx.ModelProto = convert_float_to_float16(
            copy.deepcopy(model), keep_io_types=True, node_block_list=tracing.tail(model.graph)
        )
    OnnxModel.graph_topological_sort(halved.graph)
    _skip_round_trips(halved.graph, {node.name for node in model.graph.node})
    return onnx_ir.to_proto(IdentityEliminationPass()(onnx_ir.from_proto(halved)).model)


def _skip_round_trips(graph: onnx.GraphProto, original: Collection[str]) -> None:
    """Between two nodes that stay in fp32, the converter casts to fp16 and back, which rounds.

    `original` names the nodes that it did not add.
    """
    exact = (each.name for each in graph.initializer if each.data_type == onnx.TensorProto.FLOAT)
    unrounded = {name: name for name in exact}
    for node in graph.node:
        if node.name in original:
            continue
        [source], [result], [target] = node.input, node.output, node.attribute
        if target.i == onnx.TensorProto.FLOAT16:
            unrounded[result] = source
        elif source in unrounded:
            node.CopyFrom(
                onnx.helper.make_node("Identity", [unrounded[source]], [result], node.name)
            )
    graph.ClearField("value_info")
    tracing.prune(graph)


def to_int8(
    model: onnx.ModelProto,
    inputs: Sequence[Tensors],
    batch: int = 1,
    normalise: Normalise | None = None,
) -> onnx.ModelProto:
    """Static u8 × s8 quantisation by channel, with activation ranges measured on `inputs`.

    `normalise` is the layer through which one of our own graphs takes its pixels.
    """
    model = copy.deepcopy(model)
    graph, overrides = model.graph, {}
    for index, node in enumerate(graph.node):
        node.name = node.name or f"unnamed_{index}"
    exact = tracing.tail(graph)
    normalised = next(node for node in graph.node if node.op_type == "Conv").input[0]
    if normalise:
        exact += [node.name for node in tracing.ancestors(graph, [normalised])]
        scale, zero = np.array(1 / normalise.spread, np.float32), np.array(normalise.mean, np.uint8)
        overrides[normalised] = [{"scale": scale, "zero_point": zero}]

    feeds = [{name: np.stack([each[name]] * batch) for name in each} for each in inputs]
    rounding.equalise(model, feeds)
    rounding.correct_biases(model, feeds, exact)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        # The quantiser advises a preprocessing step that exporters have already done.
        logging.disable(logging.WARNING)
        try:
            quantization.quantize_static(
                source,
                target,
                SimpleNamespace(get_next=partial(next, iter(feeds), None)),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                nodes_to_exclude=exact,
                extra_options={"TensorQuantOverrides": overrides},
            )
        except Exception as error:  # It asserts, among others, that every range is finite.
            raise ModelError(f"the network cannot be quantised: {error}") from None
        finally:
            logging.disable(logging.NOTSET)
        quantised = onnx.load(target)
    if normalise:
        _feed_pixels_directly(quantised.graph, normalised)
    return quantised


def _feed_pixels_directly(graph: onnx.GraphProto, normalised: str) -> None:
    """Normalising and then quantising gives back the very pixels, so skip both."""
    steps = tracing.ancestors(graph, [normalised])
    transpose = next(node for node in steps if node.op_type == "Transpose")
    transpose.input[0] = graph.input[0].name
    graph.ClearField("value_info")
    quantise = next(node for node in graph.node if normalised in node.input)
    for node in graph.node:
        if node.input[:1] == quantise.output[:]:
            node.input[0] = transpose.output[0]
    tracing.prune(graph)
