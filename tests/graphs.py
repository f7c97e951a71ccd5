"""Small ONNX files that stand in for other tools' exports."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TWO = {"names": "{0: 'a', 1: 'b'}"}


def write_model(path, nodes, outputs, shape, metadata, **constants):
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, shape)
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "x", [images], results, tensors)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def constant_model(path, *outputs, metadata=TWO, shape=(1, 3, 64, 64)):
    """Each output is an array, or the shape of zeros. At 64 × 64, the usual grids have 84 cells."""
    arrays = {
        f"c{index}": np.float32(np.zeros(each) if isinstance(each, tuple) else each)
        for index, each in enumerate(outputs)
    }
    nodes = [helper.make_node("Identity", [name], [f"{name}/out"]) for name in arrays]
    return write_model(path, nodes, [node.output[0] for node in nodes], shape, metadata, **arrays)


def named_model(path, outputs, metadata=(), shape=(1, 3, 64, 64), takes=(), nodes=()):
    """Returns `outputs`, by name. `takes` are the shapes of further inputs, which are int64.

    `nodes` may compute an output themselves, from its constant, `NAME/value`.
    """
    arrays = {f"{name}/value": np.float32([each]) for name, each in outputs.items()}
    rest = [name for name in outputs if not any(name in node.output for node in nodes)]
    copies = [helper.make_node("Identity", [f"{name}/value"], [name]) for name in rest]
    model = onnx.load(
        write_model(path, [*nodes, *copies], outputs, shape, dict(metadata), **arrays)
    )
    for name, sides in dict(takes).items():
        model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, sides))
    onnx.save(model, path)
    return path


def brightness_model(path, last=None, shape=("batch", 3, 64, 64), metadata=(), **constants):
    """Reports one box, scored with the image's brightness. `last` turns `rows` into `output`."""
    nodes = [
        helper.make_node("ReduceMean", ["images"], ["planes"], axes=[1], keepdims=0),
        helper.make_node("ReduceMean", ["planes"], ["mean"], axes=[1, 2]),
        helper.make_node("Mul", ["mean", "score"], ["scored"]),
        helper.make_node("Add", ["scored", "box"], ["rows"]),
        *(last or [helper.make_node("Identity", ["rows"], ["output"])]),
    ]
    score, box = np.float32([0, 0, 0, 0, 1, 0]), np.float32([8, 8, 40, 40, 0, 0])
    metadata = TWO | {"end2end": "True"} | dict(metadata)
    return write_model(path, nodes, ["output"], shape, metadata, score=score, box=box, **constants)


def tiny_yolo(path, batch=1, areas=(4, 4, 1)):
    """A YOLOX of random weights for 128 × 128, with sizes written in as in YOLOv12."""
    random, nodes, constants = np.random.default_rng(0), [], {}

    def step(operator, inputs, output, constant=None, **attributes):
        if constant is not None:
            constants[f"{output}/constant"] = constant
            inputs = [*inputs, f"{output}/constant"]
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def conv(source, output, shape, spread):
        weights = np.float32(random.normal(0, spread, shape))
        return step("Conv", [source], output, weights, strides=shape[2:])

    for stride, count in zip((8, 16, 32), areas, strict=True):
        side = 128 // stride
        maps = conv("images", f"features{stride}", (6, 3, stride, stride), 0.003 / stride)
        maps = step("Transpose", [maps], f"tokens{stride}", perm=[0, 2, 3, 1])
        maps = step(
            "Reshape", [maps], f"areas{stride}", np.int64([count * batch, side**2 // count, 6])
        )
        maps = step("Tanh", [maps], f"mixed{stride}")
        maps = step("Reshape", [maps], f"cells{stride}", np.int64([batch, side, side, 6]))
        maps = step("Transpose", [maps], f"planes{stride}", perm=[0, 3, 1, 2])
        parts = [conv(maps, f"box{stride}", (4, 6, 1, 1), 0.5)]
        for name, channels in ((f"object{stride}", 1), (f"class{stride}", 2)):
            parts.append(step("Sigmoid", [conv(maps, f"{name}/raw", (channels, 6, 1, 1), 1)], name))
        joined = step("Concat", parts, f"joined{stride}", axis=1)
        step("Reshape", [joined], f"flat{stride}", np.int64([batch, 7, -1]))
    step("Concat", ["flat8", "flat16", "flat32"], "columns", axis=2)
    step("Transpose", ["columns"], "output", perm=[0, 2, 1])
    return write_model(path, nodes, ["output"], (batch, 3, 128, 128), TWO, **constants)
