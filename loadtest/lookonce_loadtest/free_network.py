"""A model that costs nothing to run, to time all that surrounds a network."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lookonce_models.card import Card
from lookonce_models.labels import VOC

# Row, column and class of the objects that it always reports, as many as a typical photo has.
OBJECTS = ((4, 2, 11), (3, 3, 1), (1, 5, 6))


def write_free_network(path: Path) -> Path:
    """Write an ONNX model whose output is a constant."""
    card = Card(name="free", network="constant", labels=VOC, trained=False)
    grid = np.zeros((1, *card.output_shape), np.float32)
    for row, column, class_id in OBJECTS:
        grid[0, row, column, :5] = 0.5, 0.5, 0.5, 0.5, 0.9
        grid[0, row, column, class_id - len(VOC)] = 1
    nodes = [
        helper.make_node("Shape", ["images"], ["count"], end=1),
        helper.make_node("Concat", ["count", "ones"], ["shape"], axis=0),
        helper.make_node("Expand", ["grid", "shape"], ["output"]),
    ]
    images = helper.make_tensor_value_info("images", TensorProto.UINT8, ["batch", 448, 448, 3])
    output = helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", *grid.shape[1:]])
    ones = np.ones(3, np.int64)
    tensors = [numpy_helper.from_array(grid, "grid"), numpy_helper.from_array(ones, "ones")]
    graph = helper.make_graph(nodes, card.name, [images], [output], tensors)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, card.metadata)
    onnx.save(model, path)
    return path
