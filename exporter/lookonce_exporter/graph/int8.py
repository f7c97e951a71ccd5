"""Turn an fp32 graph into int8, for the CPU."""

import copy
import logging
import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import onnx
from onnxruntime import quantization

from lookonce_exporter.graph import rounding
from lookonce_models.errors import ModelError
from lookonce_models.loading import graphs
from lookonce_models.utils.arrays import Tensors

log = logging.getLogger("lookonce")


class Normalisation(NamedTuple):
    """How a graph turns its uint8 pixels into what its first convolution reads."""

    mean: int
    spread: float


def to_int8(
    model: onnx.ModelProto,
    inputs: Sequence[Tensors],
    batch: int = 1,
    normalise: Normalisation | None = None,
    in_float: Collection[str] = (),
) -> onnx.ModelProto:
    """Static u8 × s8 quantisation by channel, with activation ranges measured on `inputs`.

    With `normalise`, the first convolution reads the pixels themselves. The output layers stay in
    float, and so do the nodes that `in_float` names.
    """
    model = copy.deepcopy(model)
    graph, overrides = model.graph, {}
    name_nodes(graph)
    exact = [*graphs.tail(graph), *in_float]
    normalised = next(node for node in graph.node if node.op_type == "Conv").input[0]
    if normalise:
        exact += [node.name for node in graphs.ancestors(graph, [normalised])]
        scale, zero = np.array(1 / normalise.spread, np.float32), np.array(normalise.mean, np.uint8)
        overrides[normalised] = [{"scale": scale, "zero_point": zero}]

    feeds = [{name: np.stack([each[name]] * batch) for name in each} for each in inputs]
    rounding.equalise(model, feeds)
    log.info("Correcting the biases")
    rounding.correct_biases(model, feeds, exact)
    log.info("Measuring the range of each layer")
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


def name_nodes(graph: onnx.GraphProto) -> None:
    for index, node in enumerate(graph.node):
        node.name = node.name or f"unnamed_{index}"


def _feed_pixels_directly(graph: onnx.GraphProto, normalised: str) -> None:
    """Normalising and then quantising gives back the very pixels, so skip both."""
    steps = graphs.ancestors(graph, [normalised])
    transpose = next(node for node in steps if node.op_type == "Transpose")
    transpose.input[0] = graph.input[0].name
    graph.ClearField("value_info")
    quantise = next(node for node in graph.node if normalised in node.input)
    for node in graph.node:
        if node.input[:1] == quantise.output[:]:
            node.input[0] = transpose.output[0]
    graphs.prune(graph)


def without_rounding(
    quantised: onnx.ModelProto,
    original: onnx.ModelProto,
    is_spared: Callable[[onnx.NodeProto, onnx.NodeProto], bool],
) -> onnx.ModelProto:
    """A copy, in which a node reads another's result unrounded if `is_spared(writer, reader)`."""
    model = copy.deepcopy(quantised)
    # The quantiser drops each Relu and Clip, and leaves its work to the range of the rounding.
    _restore_relus(model.graph, original.graph)
    clipped = {node.output[0] for node in original.graph.node if node.op_type == "Clip"}
    makers = graphs.makers(model.graph)
    for reader in model.graph.node:
        for index, name in enumerate(reader.input):
            if name in makers and makers[name].op_type == "DequantizeLinear":
                rounder = makers.get(makers[name].input[0])
                if rounder and rounder.op_type == "QuantizeLinear":
                    writer = makers.get(rounder.input[0])
                    if writer and rounder.input[0] not in clipped and is_spared(writer, reader):
                        reader.input[index] = rounder.input[0]
    graphs.prune(model.graph)
    return model


def _restore_relus(graph: onnx.GraphProto, original: onnx.GraphProto) -> None:
    relus = {node.output[0]: node for node in original.node if node.op_type == "Relu"}
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "Relu" and (relu := relus.get(node.output[0])):
            node.output[0] = f"{relu.output[0]}/signed"
            graph.node.insert(place + 1, relu)
            graph.node[place + 1].input[0] = node.output[0]


def for_openvino(quantised: onnx.ModelProto, original: onnx.ModelProto) -> onnx.ModelProto:
    """Round only what convolutions read, so that OpenVINO can join each with its activation.

    That takes YOLO26n at 512 from 10.0 ms to 6.4. ONNX Runtime needs every step rounded.
    """
    passes_on = ("Conv", "Concat", "Split", "MaxPool", "Resize")
    return without_rounding(quantised, original, lambda _, reader: reader.op_type not in passes_on)
