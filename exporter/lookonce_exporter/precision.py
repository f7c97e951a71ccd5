"""Turn an fp32 graph into fp16 for CUDA, or into int8 for the CPU."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from lookonce_exporter import graphs
from lookonce_exporter.layers import Normalise
from lookonce_models.arrays import Pixels


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"):  # One for each weight that rounds to nothing.
        halved: onnx.ModelProto = convert_float_to_float16(
            copy.deepcopy(model), keep_io_types=True, node_block_list=graphs.tail(model.graph)
        )
    OnnxModel.graph_topological_sort(halved.graph)
    return halved


def to_int8(
    model: onnx.ModelProto, pictures: Sequence[Pixels], normalise: Normalise
) -> onnx.ModelProto:
    """Static u8 × s8 quantisation by channel, with activation ranges measured on `pictures`."""
    normalised = next(node for node in model.graph.node if node.op_type == "Conv").input[0]
    as_pixels = {
        "scale": np.array(1 / normalise.spread, np.float32),
        "zero_point": np.array(normalise.mean, np.uint8),
    }
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        exact = graphs.tail(model.graph)
        exact += [node.name for node in graphs.ancestors(model.graph, [normalised])]
        onnx.save(model, source)
        # The quantiser advises a preprocessing step that tracing has already done.
        logging.disable(logging.WARNING)
        try:
            quantization.quantize_static(
                source,
                target,
                _Pictures(pictures),
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                nodes_to_exclude=exact,
                extra_options={"TensorQuantOverrides": {normalised: [as_pixels]}},
            )
        finally:
            logging.disable(logging.NOTSET)
        quantised = onnx.load(target)
    _feed_pixels_directly(quantised.graph, normalised)
    return quantised


def _feed_pixels_directly(graph: onnx.GraphProto, normalised: str) -> None:
    """Normalising and then quantising gives back the very pixels, so skip both."""
    transpose = next(
        node for node in graphs.ancestors(graph, [normalised]) if node.op_type == "Transpose"
    )
    quantise = next(node for node in graph.node if normalised in node.input)
    for node in graph.node:
        if node.input[:1] == quantise.output[:]:
            node.input[0] = transpose.output[0]
    graphs.prune(graph)


class _Pictures:
    """ONNX Runtime's protocol for calibration data."""

    def __init__(self, pictures: Sequence[Pixels]) -> None:
        self._feeds = ({graphs.INPUT: picture[None]} for picture in pictures)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)
