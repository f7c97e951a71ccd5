import numpy as np
import onnx
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession, SessionOptions

from lookonce_exporter.graph import stem
from lookonce_models import embedded


def first_layer(kernel, stride, padding, filters=5):
    """A quantised convolution of pixels, as the exporter writes it."""
    random = np.random.default_rng(0)
    scales = random.uniform(0.001, 0.002, filters).astype(np.float32)
    values = {
        "scale": np.float32(0.02),
        "zero": np.uint8(114),
        # Seven bits, so that no processor's sums saturate.
        "w": random.integers(-63, 64, (filters, 3, kernel, kernel), np.int8),
        "w_scale": scales,
        "w_zero": np.zeros(filters, np.int8),
        "b": random.integers(-9999, 9999, filters, np.int32),
        "b_scale": scales * np.float32(0.02),
    }
    layout = {"strides": [stride] * 2, "pads": [padding] * 4, "dilations": [1, 1], "group": 1}
    nodes = [
        helper.make_node("Transpose", ["images"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("DequantizeLinear", ["planes", "scale", "zero"], ["x"]),
        helper.make_node("DequantizeLinear", ["w", "w_scale", "w_zero"], ["weight"], axis=0),
        helper.make_node("DequantizeLinear", ["b", "b_scale"], ["bias"], axis=0),
        helper.make_node("Conv", ["x", "weight", "bias"], ["y"], **layout),
        helper.make_node("QuantizeLinear", ["y", "scale", "zero"], ["q"]),
        helper.make_node("Transpose", ["q"], ["output"], perm=[0, 2, 3, 1]),
    ]
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.UINT8, [None] * 4)]
        for name in ("images", "output")
    )
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()]
    graph = helper.make_graph(nodes, "stem", *ends, tensors)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])


def session(model):
    options = SessionOptions()
    options.intra_op_num_threads = 1
    return InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def input_channels(model):
    conv = next(node for node in model.graph.node if node.op_type == "Conv")
    [weights] = (node.input[0] for node in model.graph.node if conv.input[1] in node.output)
    return next(tensor.dims[1] for tensor in model.graph.initializer if tensor.name == weights)


@given(st.integers(1, 9), st.integers(1, 4), st.integers(0, 5), st.sampled_from([12, 16, 18, 24]))
def test_any_first_layer_keeps_its_output_to_the_bit(kernel, stride, padding, width):
    feed = {"images": np.random.default_rng(1).integers(256, size=(2, 11, width, 3), dtype="u1")}
    model = first_layer(kernel, stride, padding)
    [expected] = session(model).run(None, feed)
    stem.regroup(model.graph, width)
    assert np.array_equal(session(model).run(None, feed)[0], expected)


def test_the_usual_first_layers_are_regrouped():
    for kernel, stride in [(7, 2), (6, 2), (3, 2), (3, 1)]:
        model = first_layer(kernel, stride, (kernel - 1) // 2)
        stem.regroup(model.graph, 64)
        assert input_channels(model) == 12
    assert input_channels(onnx.load(embedded.INT8)) == 12
