"""Spare a CPU some of a cut YOLO's work, and prove that its outputs stay the same.

A GPU would only get more kernels to launch, so these edits are no part of the rewritten file.
"""

import logging
from dataclasses import replace

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from lookonce_models.backends.sessions import plain_session, small_session
from lookonce_models.backends.towers import Layer, Tower, completed
from lookonce_models.errors import ModelError
from lookonce_models.families import family_of
from lookonce_models.families.cut_yolo import CutYoloV8
from lookonce_models.loading import graphs
from lookonce_models.loading.graphs import add_constant, new_node
from lookonce_models.loading.probes import probes
from lookonce_models.loading.proving import Network
from lookonce_models.loading.rewriting import MAX_ERROR, at_small_size, outputs_of
from lookonce_models.utils.arrays import Tensor

# A narrower tower, such as YOLO26n's of 16, costs less than finding its cells' neighbours.
MIN_TOWER_WIDTH = 32

log = logging.getLogger("lookonce")


def lightened(network: Network) -> Network:
    """The network with the edits, or as it is if they fail."""
    try:
        model = graphs.read(network.source)
        _upsample_last(model.graph)
        towers = _take_towers(model, network)
        graphs.prune(model.graph)
        light = replace(network, source=model.SerializeToString(), towers=towers)
        _check_same(light, network)
    except Exception as error:  # Whatever an unusual graph breaks, it can still run unchanged.
        log.info("%s keeps all its layers as they are: %r", network.path, error)
        return network
    return light


def _check_same(light: Network, original: Network) -> None:
    card = at_small_size(original.card)
    actual, expected = (
        completed(outputs_of(plain_session(each.source), card, probes(card)[2]), each.towers)
        for each in (light, original)
    )
    if not all(np.allclose(actual[name], expected[name], atol=MAX_ERROR) for name in expected):
        raise ModelError("the lighter graph did not give the same outputs")


class Index:
    """Looks up a graph's layers, as they were when it was made."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph, self.constants = graph, graphs.constants(graph)
        self._makers = graphs.makers(graph)

    def maker(self, name: str, operator: str) -> NodeProto | None:
        node = self._makers.get(name)
        return node if node and node.op_type == operator else None

    def before_silu(self, name: str) -> str | None:
        """The x, if the tensor is x × sigmoid(x)."""
        product = self.maker(name, "Mul")
        gate = product and self.maker(product.input[1], "Sigmoid")
        return gate.input[0] if product and gate and gate.input[0] == product.input[0] else None

    def plain_conv(self, name: str | None) -> tuple[str, Tensor, Tensor] | None:
        """The input, weights and bias, if an ungrouped convolution keeps the grid to make this."""
        conv = self.maker(name or "", "Conv")
        if not conv or len(conv.input) < 3:
            return None
        weights, bias = (self.constants[each] for each in conv.input[1:])
        given, side = graphs.attributes(conv), weights.shape[2]
        steps = {given.get("group", 1), *given.get("strides", []), *given.get("dilations", [])}
        keeps_grid = {2 * pad + 1 for pad in given.get("pads", [0])} == {side, weights.shape[3]}
        return (conv.input[0], weights, bias) if steps == {1} and keeps_grid else None

    def new_conv(self, source: str, name: str, weights: Tensor, bias: Tensor) -> NodeProto:
        parts = {f"{name}/weights": weights, f"{name}/bias": bias}
        constants = [add_constant(self.graph, *each) for each in parts.items()]
        return new_node("Conv", [source, *constants], name)


def _upsample_last(graph: onnx.GraphProto) -> None:
    """Convolve a coarse map before it is enlarged and joined to a fine one, and not after.

    That spares YOLOv8n and YOLO26n 0.3 ms in OpenVINO, and about 1 ms in ONNX Runtime.
    """
    index = Index(graph)
    for place, node in reversed(list(enumerate(graph.node))):
        if steps := _as_two_convolutions(node.output[0], index):
            del graph.node[place]
            for step in reversed(steps):
                graph.node.insert(place, step)


def _as_two_convolutions(name: str, index: Index) -> list[NodeProto]:
    """The new nodes for this tensor, or none unless it is a 1×1 convolution of such a pair."""
    conv = index.plain_conv(name)
    joined = conv and index.maker(conv[0], "Concat")
    resize = joined and index.maker(joined.input[0], "Resize")
    if not (conv and joined and resize and len(joined.input) == 2 and conv[1].shape[2] == 1):
        return []
    if not (fine := index.plain_conv(index.before_silu(joined.input[1]))):
        return []
    _, weights, bias = conv
    of_coarse, of_fine = np.split(weights, [-len(fine[1])], axis=1)
    given = graphs.attributes(resize)
    return [
        index.new_conv(resize.input[0], f"{name}/coarse", of_coarse, np.zeros_like(bias)),
        new_node("Resize", [f"{name}/coarse", *resize.input[1:]], f"{name}/enlarged", **given),
        index.new_conv(joined.input[1], f"{name}/fine", of_fine, bias),
        new_node("Add", [f"{name}/fine", f"{name}/enlarged"], name),
    ]


def _take_towers(model: onnx.ModelProto, network: Network) -> dict[str, Tower]:
    """Let the outputs for boxes give the features that their towers read.

    With decoding, YOLOv8n goes from 18.2 ms to 16.8 in OpenVINO, and 33.6 to 29.9 in ONNX Runtime.
    """
    if not isinstance(family_of(network.card), CutYoloV8):
        return {}
    graph, outputs = model.graph, network.card.outputs
    index, makers, towers = Index(graph), graphs.makers(graph), {}
    for boxes, classes in zip(outputs[::2], outputs[1::2], strict=True):
        shared = {name for node in graphs.ancestors(graph, [classes]) for name in node.output}
        source, layers = makers[boxes].input[0], []
        while source not in shared:
            raw = index.before_silu(source)
            if not (conv := index.plain_conv(raw or source)):
                break
            source, weights, bias = conv
            layers.append(_layer(model, weights, bias, has_silu=bool(raw)))
        if len(layers) > 1 and layers[-1].channels >= MIN_TOWER_WIDTH:
            makers[boxes].input[0], towers[boxes] = source, tuple(reversed(layers))
    return towers


def _layer(model: onnx.ModelProto, weights: Tensor, bias: Tensor, has_silu: bool) -> Layer:
    """ONNX Runtime does the product on the caller's thread, where NumPy would start its own."""
    steps = [new_node("Gemm", ["patches", "weights", "bias"], "raw", transB=1)]
    if has_silu:
        steps += [new_node("Sigmoid", ["raw"], "gate"), new_node("Mul", ["raw", "gate"], "result")]
    patches, result = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 2)
        for name in ("patches", steps[-1].output[0])
    )
    graph = helper.make_graph(steps, "layer", [patches], [result])
    add_constant(graph, "weights", weights.transpose(graphs.TO_PIXELS).reshape(len(weights), -1))
    add_constant(graph, "bias", bias)
    layer = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return Layer(small_session(layer.SerializeToString()), weights.shape[2], len(weights))
