"""A made-up family, with two named inputs and outputs, that cuts each image in two."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from lookonce import Detector
from lookonce_models import families
from lookonce_models.families.family import Evidence, Family
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import Input, fit
from tests.graphs import constant_model
from tests.support import encoded


class Halves(Family):
    name, hints = "halves", ("halves",)

    def recognise(self, graph):
        return Evidence.SHAPE if [*graph.outputs] == ["boxes", "scores"] else Evidence.NONE

    def count_classes(self, outputs, card):
        return outputs["scores"].shape[1]

    def feed(self, image, card):
        inputs, half = [], image.width / 2
        for index, pixels in enumerate(np.array_split(image.pixels, 2, axis=1)):
            tensors = fit(DecodedImage(pixels, 1, 1), card).tensors
            window = (index * half, 0, (index + 1) * half, image.height)
            inputs.append(Input(tensors | {"box": np.int64([[32, 32, 32, 16]])}, window))
        return inputs

    def decode(self, outputs, card, selection):
        return selection.from_scores(outputs["boxes"], outputs["scores"], card)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """It reports the box that it is given, scored with the input's brightness."""
    monkeypatch.setitem(families.FAMILIES, Halves.name, Halves())
    value = helper.make_tensor_value_info
    nodes = [
        helper.make_node("Cast", ["box"], ["boxes"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["pixels"], ["mean"], axes=[1, 2, 3]),
        helper.make_node("Squeeze", ["mean", "last"], ["scores"]),
    ]
    inputs = [
        value("pixels", TensorProto.FLOAT, ["n", 3, 64, 64]),
        value("box", TensorProto.INT64, ["n", 1, 4]),
    ]
    outputs = [value(name, TensorProto.FLOAT, None) for name in ("boxes", "scores")]
    graph = helper.make_graph(
        nodes, "x", inputs, outputs, [numpy_helper.from_array(np.int64([3]), "last")]
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model_gen_version(graph, opset_imports=opsets), tmp_path / "x.onnx")
    return tmp_path / "x.onnx"


def halves(left, right):
    return encoded(np.uint8([[left] * 100 + [right] * 100] * 100), "PNG")


@pytest.mark.parametrize("max_batch", [1, 4])
def test_each_input_answers_for_its_own_part_of_the_image(model, max_batch):
    detector = Detector(model, labels=["lamp"], device="cpu", max_batch=max_batch)
    found = detector.detect(halves(102, 204)).detections
    assert [(each.confidence, each.box.xyxy) for each in found] == [
        (0.8, (125, 37.5, 175, 62.5)),
        (0.4, (25, 37.5, 75, 62.5)),
    ]


def test_images_that_share_batches_keep_their_own_inputs(rig, model):
    server = rig(models=({"source": str(model), "labels": ["lamp"]},), max_batch=3)
    replies = [server.occupy(halves(255, 255))]
    replies += [server.post(halves(level, 0)) for level in (102, 153, 204)]
    server.wait_for_depth(4)
    server.gate.set()
    scores = [
        [each["confidence"] for each in reply.result().json()["detections"]] for reply in replies
    ]
    assert scores == [[1, 1], [0.4], [0.6], [0.8]]
    assert max(server.batches) == 3


def test_a_family_sees_every_output_even_where_they_look_like_a_yolos(tmp_path, monkeypatch):
    class Twin(Family):
        name = "twin"

        def recognise(self, graph):
            return Evidence.SHAPE if len(graph.outputs) == 2 else Evidence.NONE

        def count_classes(self, outputs, card):
            return 4

        def decode(self, outputs, card, selection):
            return selection.from_scores(*outputs.values(), card)

    monkeypatch.setitem(families.FAMILIES, Twin.name, Twin())
    path = constant_model(tmp_path / "x.onnx", [[[32, 32, 8, 8]]], [[[0, 0, 1, 0]]], metadata={})
    [found] = Detector(path, labels=[*"abcd"]).detect(np.zeros((64, 64), np.uint8)).detections
    assert (found.label, found.box.xyxy) == ("c", (28, 28, 36, 36))
