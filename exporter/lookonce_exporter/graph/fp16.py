"""Turn an fp32 graph into fp16, for CUDA."""

import copy
import warnings
from collections.abc import Collection

import onnx
import onnx_ir
from onnx_ir.passes.common import IdentityEliminationPass
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from lookonce_models.loading import graphs


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"):  # One for each weight that rounds to nothing.
        halved: onnx.ModelProto = convert_float_to_float16(
            copy.deepcopy(model), keep_io_types=True, node_block_list=graphs.tail(model.graph)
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
    graphs.prune(graph)
