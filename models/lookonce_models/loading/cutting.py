"""Edit a YOLO's graph: end it at the head, free its shape, and let it take an image's bytes.

These edits go by the graph's structure, and may be wrong for an unusual one. `rewriting.py` checks.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper

from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.loading import graphs
from lookonce_models.loading.graphs import TO_PIXELS, TO_PLANES, add_constant, new_node
from lookonce_models.utils.arrays import Tensor

PIXELS = "lookonce/pixels"

Shapes = dict[str, list[int]]


def cut(model: onnx.ModelProto, card: Card) -> None:
    """Make a float32 graph take uint8 [N, H, W, 3], and return its head's maps as [N, H, W, C].

    The outputs are in the order in which the graph joined them: boxes come before scores.
    """
    graph = model.graph
    if any(node.op_type == "NonMaxSuppression" for node in graph.node):
        raise ModelError("it has an NMS of its own")
    heads = _last_convolutions(graph, card.outputs[0])
    del graph.output[:], graph.value_info[:]
    for index, head in enumerate(heads):
        name = f"lookonce/head_{index}"
        graph.node.append(new_node("Transpose", [head], name, perm=TO_PIXELS))
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4))
    graphs.prune(graph)
    if card.size_step is None:
        _free_shapes(graph, _shapes(model), card.fixed_batch or 1)
    _take_pixels(graph, card)
    graphs.prune(graph)


def keep_decoding(model: onnx.ModelProto, card: Card) -> list[str]:
    """Leave the part that `cut` removes. Gives its new inputs, in the order of `cut`'s outputs."""
    graph = model.graph
    heads = _last_convolutions(graph, card.outputs[0])
    for index in reversed(range(len(graph.node))):
        if graph.node[index].output[0] in heads:
            del graph.node[index]
    # Some exports list their weights as inputs too.
    [image] = (each for each in graph.input if each.name == card.inputs[0])
    logits = [helper.make_tensor_value_info(head, TensorProto.FLOAT, [None] * 4) for head in heads]
    del graph.value_info[:], graph.input[:]
    graph.input.extend([image, *logits])
    graphs.prune(graph)
    return heads


def _last_convolutions(graph: onnx.GraphProto, output: str) -> list[str]:
    """The results of the convolutions from which `output` is computed with no further layer."""
    makers, constants = graphs.makers(graph), graphs.constants(graph)
    found, seen, waiting = [], set(), [output]
    while waiting:
        node = makers.get(waiting.pop())
        if node is None or node.op_type == "Shape" or node.output[0] in seen:
            continue
        seen.add(node.output[0])
        if node.op_type == "Conv" and not _averages_bins(constants.get(node.input[1])):
            found.append(node.output[0])
        else:
            waiting += reversed(node.input)
    if not found:
        raise ModelError("it has no convolutions")
    return found


def _averages_bins(weights: Tensor | None) -> bool:
    """YOLOv8 decodes its boxes with a convolution whose one filter is 0, 1, 2 and so on."""
    return weights is not None and np.array_equal(weights.ravel(), np.arange(weights.shape[1]))


def _shapes(model: onnx.ModelProto) -> Shapes:
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    return {
        each.name: [side.dim_value for side in each.type.tensor_type.shape.dim]
        for each in (*graph.input, *graph.value_info)
    }


def _free_shapes(graph: onnx.GraphProto, shapes: Shapes, batch: int) -> None:
    """Replace the sizes that are written into nodes, above all into attention's Reshapes."""
    constants, nodes = graphs.constants(graph), []
    # For each tensor, the result of a convolution before it, which has its height and width.
    feature_maps: dict[str, str] = {}
    for node in graph.node:
        result = node.output[0]
        before = next((feature_maps[name] for name in node.input if name in feature_maps), "")
        if before or node.op_type == "Conv":
            feature_maps |= dict.fromkeys(node.output, result if node.op_type == "Conv" else before)
        if node.op_type == "Reshape" and before and node.input[1] in constants:
            target = [shapes[result][0] // batch or 1, *shapes[result][1:]]
            nodes += _computed_shape(graph, f"{result}/shape", target, before, shapes[before])
            node.input[1] = f"{result}/shape"
        elif node.op_type == "Resize" and len(node.input) == 4 and node.input[3] in constants:
            scales = [1, 1, *np.divide(shapes[result][2:], shapes[node.input[0]][2:])]
            node.input[2:] = [add_constant(graph, f"{result}/scales", np.array(scales, np.float32))]
        nodes.append(node)
    graph.CopyFrom(helper.make_graph(nodes, "cut", graph.input, graph.output, graph.initializer))


def _computed_shape(
    graph: onnx.GraphProto, name: str, target: list[int], feature_map: str, map_shape: list[int]
) -> list[onnx.NodeProto]:
    """Nodes that compute `target`, a shape for one image, from a feature map's present shape."""

    def integers(part: str, *values: int) -> str:
        return add_constant(graph, f"{name}/{part}", np.array(values, np.int64))

    grid, sides = map_shape[2:], f"{name}/sides"
    nodes = [
        new_node("Shape", [feature_map], f"{name}/map"),
        new_node("Gather", [f"{name}/map", integers("axes", 2, 3)], sides),
    ]
    # YOLOv12 attends within areas, which it moves into the batch axis.
    areas, axes = target[0], range(len(target) - 1, 0, -1)
    if pairs := [axis for axis in axes if target[axis : axis + 2] == grid]:
        start, stop, free = pairs[0], pairs[0] + 2, sides
    elif flat := [axis for axis in axes if target[axis] * areas == grid[0] * grid[1]]:
        start, stop, free = flat[0], flat[0] + 1, f"{name}/tokens"
        nodes += [
            new_node("ReduceProd", [sides], f"{name}/cells"),
            new_node("Div", [f"{name}/cells", integers("areas", areas)], free),
        ]
    else:
        return [new_node("Identity", [integers("fixed", -1, *target[1:])], name)]
    parts = [integers("first", -1, *target[1:start]), free]
    parts += [integers("last", *target[stop:])] if target[stop:] else []
    return [*nodes, new_node("Concat", parts, name, axis=0)]


def _take_pixels(graph: onnx.GraphProto, card: Card) -> None:
    """Put the card's colour order and range into the first convolution, or else before it."""
    image, planes = card.inputs[0], "lookonce/planes"
    order = np.array([2, 1, 0] if card.colours == "bgr" else [0, 1, 2], np.int64)
    scale = np.array(card.white / 255, np.float32)
    steps = [
        new_node("Cast", [PIXELS], "lookonce/floats", to=TensorProto.FLOAT),
        new_node("Transpose", ["lookonce/floats"], planes, perm=TO_PLANES),
    ]
    first = next(node for node in graph.node if node.op_type == "Conv")
    weights = graphs.constants(graph).get(first.input[1])
    if weights is not None and graphs.attributes(first).get("group", 1) == 1:
        if first.input[0] != image:
            weights = _absorb_focus(graph, first, weights, image)
        if first.input[0] == image:
            first.input[0] = planes
            first.input[1] = add_constant(graph, "lookonce/weights", weights[:, order] * scale)
    # Pruning drops these where nothing reads the old input any more.
    steps += [
        new_node(
            "Gather", [planes, add_constant(graph, "lookonce/order", order)], "ordered", axis=1
        ),
        new_node("Mul", ["ordered", add_constant(graph, "lookonce/scale", scale)], image),
    ]
    for step in reversed(steps):
        graph.node.insert(0, step)
    del graph.input[:]
    shape: list[int | str] = ["batch", "height", "width", 3]  # The backend fixes these by name.
    graph.input.append(helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, shape))


def _absorb_focus(
    graph: onnx.GraphProto, conv: onnx.NodeProto, weights: Tensor, image: str
) -> Tensor:
    """Let a convolution of the image's four interleaved quarters read the image, if it is one.

    That is YOLOX's first layer. Gives the weights, for a kernel and a stride of twice the size.
    """
    makers, constants, given = (
        graphs.makers(graph),
        graphs.constants(graph),
        graphs.attributes(conv),
    )
    joined = makers[conv.input[0]]
    is_plain = {*given.get("strides", [1]), *given.get("dilations", [1])} == {1}
    if joined.op_type != "Concat" or weights.shape[1] != 12 or not is_plain:
        return weights
    wide = np.zeros((len(weights), 3, *(2 * side for side in weights.shape[2:])), np.float32)
    for name, quarter in zip(joined.input, np.split(weights, len(joined.input), 1), strict=True):
        offsets: dict[int, int] = {}
        while name != image:
            step = makers[name]
            if step.op_type != "Slice" or len(step.input) < 5:
                return weights
            offsets |= dict(
                zip(constants[step.input[3]] % 4, constants[step.input[1]], strict=True)
            )
            name = step.input[0]
        wide[..., offsets[2] :: 2, offsets[3] :: 2] = quarter
    conv.input[0] = image
    conv.ClearField("attribute")
    doubled = {"strides": [2, 2], "pads": [2 * each for each in given.get("pads", [0] * 4)]}
    conv.attribute.extend(helper.make_attribute(*each) for each in doubled.items())
    return wide
