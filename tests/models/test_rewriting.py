"""Another tool's YOLO, rewritten as it loads, must answer as the file does."""

import logging
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node, make_tensor_value_info

from lookonce import Detector
from lookonce_client.options import Options
from lookonce_models.backends.backend import Placement
from lookonce_models.backends.cpu import CpuBackend
from lookonce_models.errors import OptionError
from lookonce_models.imaging.decoding import DecodedImage
from lookonce_models.imaging.fitting import fit, input_shape
from lookonce_models.labels import COCO
from lookonce_models.loading import cutting, graphs, probes, rewriting
from lookonce_models.loading.identify import Hints, identify
from lookonce_models.loading.loader import open_network
from lookonce_models.pipeline import Pipeline
from tests.graphs import tiny_yolo
from tests.support import assert_same_object

HEADS = {
    "yolov5n-fp16": "yolov5-cut",
    "yolov8n": "yolov8-cut",
    "yolo26n": "yolov10-cut",
    "yolox-nano": "yolox-cut",
}


@pytest.fixture(scope="module")
def load(shared):
    @cache
    def load(name, **options):
        path = shared / f"reference/onnx/{name}.onnx"
        return Detector(path, device="cpu", labels="coco", cores=1, **options)

    return load


def unchanged(path):
    card = identify(path, Hints(labels=COCO))
    return Pipeline(card, CpuBackend(path, card, Placement(cores=1)))


def found_by(pipeline, image, **options):
    return pipeline.detections(pipeline.run(image, Options(**options)))


@pytest.mark.parametrize("name", HEADS)
def test_a_square_photo_gets_the_files_own_answer(shared, load, astronaut, name):
    assert load(name).card.head == HEADS[name]
    original = unchanged(shared / f"reference/onnx/{name}.onnx")
    for options in ({"confidence": 0.03}, {"confidence": 0.01, "classes": "person"}):
        ours, theirs = (
            found_by(on, astronaut, **options) for on in (load(name).pipeline, original)
        )
        assert len(theirs) > 0
        assert ours.class_id.tolist() == theirs.class_id.tolist()
        np.testing.assert_allclose(ours.confidence, theirs.confidence, atol=0.003)
        np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=0.5)


@pytest.mark.parametrize("name", HEADS)
def test_a_photo_keeps_its_proportions(shared, load, motorcycle, name):
    detector, original = load(name), unchanged(shared / f"reference/onnx/{name}.onnx")
    [pixels] = detector.pipeline.prepare(motorcycle, Options()).inputs[0].tensors.values()
    assert pixels.shape == {640: (448, 640, 3), 416: (288, 416, 3)}[detector.card.width]
    expected = original.findings(original.run(motorcycle, Options())).result()
    assert_same_object(detector.detect(motorcycle), expected)


def test_a_sliver_of_an_image_gets_no_row_of_cells_and_nothing_is_cropped(load):
    card = load("yolov8n").card
    assert [input_shape(*each, card) for each in [(1920, 1080), (333, 500), (640, 490)]] == [
        (352, 640), (640, 416), (480, 640),
    ]  # fmt: skip
    for width, height in np.random.default_rng(0).integers(100, 900, (100, 2)).tolist():
        fitted = fit(DecodedImage(np.zeros((height, width, 3), np.uint8), width, height), card)
        [pixels], (left, top, right, bottom) = fitted.tensors.values(), fitted.window
        assert max(left, top, width - right, height - bottom) < 1e-6
        assert (pixels == 0).any(axis=(0, 2) if width > height else (1, 2)).sum() >= 618


def test_a_fixed_export_with_attention_takes_another_size(load, astronaut):
    smaller = load("yolo26n", size=448)
    assert (smaller.card.width, smaller.detect(astronaut).detections[0].label) == (448, "person")
    with pytest.raises(OptionError, match="a multiple of 32"):
        load("yolo26n", size=400)


def test_an_answer_does_not_depend_on_its_batch(load, cat, astronaut):
    pipeline, images = (
        load("yolox-nano").pipeline,
        [cat, astronaut, cat.rotate(90, expand=True), cat],
    )
    shapes = []

    class Watching(CpuBackend):
        def __init__(self):
            self.max_batch = 4

        def run(self, inputs, alone):
            shapes.append([each[cutting.PIXELS].shape for each in inputs])
            return pipeline.backend.run(inputs)

    tasks = [pipeline.prepare(image, Options()) for image in images]
    replace(pipeline, backend=Watching()).infer(tasks)
    assert shapes == [[(288, 416, 3)] * 2, [(416, 416, 3)], [(416, 288, 3)]]
    for task, image in zip(tasks, images, strict=True):
        assert pipeline.detections(task).xyxy.tolist() == found_by(pipeline, image).xyxy.tolist()


@pytest.mark.parametrize("confidence", [0, 1])
def test_the_ends_of_the_range_of_confidence(tmp_path, cat, confidence):
    found = Detector(tiny_yolo(tmp_path / "x.onnx"), device="cpu").detect(
        cat, confidence=confidence
    )
    assert bool(found.detections) == (confidence == 0)


@pytest.mark.parametrize("batch", [1, 2])
def test_attention_within_areas_is_freed_and_the_file_is_not_written(tmp_path, batch):
    path = tiny_yolo(tmp_path / "x.onnx", batch)
    before = path.read_bytes()
    card = Detector(path, device="cpu", size=192).card
    assert (card.head, card.strides, card.fixed_batch) == ("yolox-cut", (8, 16, 32), None)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_an_export_that_lists_its_weights_as_inputs_is_rewritten(tmp_path):
    model = onnx.load(path := tiny_yolo(tmp_path / "x.onnx"))
    model.graph.input.extend(
        make_tensor_value_info(each.name, each.data_type, each.dims)
        for each in model.graph.initializer
        if each.data_type == onnx.TensorProto.FLOAT
    )
    onnx.save(model, path)
    assert Detector(path, device="cpu").card.head == "yolox-cut"


def test_attention_that_would_fail_at_some_shapes_runs_unchanged(tmp_path):
    assert (
        Detector(tiny_yolo(tmp_path / "x.onnx", areas=(4, 4, 4)), device="cpu").card.head == "yolox"
    )


def test_the_fp16_form_agrees_and_other_weights_do_not(tmp_path):
    network = open_network(tiny_yolo(tmp_path / "x.onnx"), Hints())

    def answers(source):
        backend = CpuBackend(source, network.card, Placement(cores=1))
        return [probes.answer(backend, network.card, each) for each in probes.probes(network.card)]

    halved = onnx.load_from_string(rewriting.in_fp16(network.source))
    assert halved.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    assert probes.agree(answers(halved.SerializeToString()), answers(network.source))
    [first, *_] = (each for each in halved.graph.initializer if each.name == "lookonce/weights")
    first.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(first), first.name))
    assert not probes.agree(answers(halved.SerializeToString()), answers(network.source))


def scale_one_grid(graph):
    """A step after the head that no known YOLO has."""
    index, node = next(each for each in enumerate(graph.node) if each[1].output[0] == "box16")
    node.output[0] = "unscaled"
    graph.node.insert(index + 1, make_node("Mul", ["unscaled", "gain"], ["box16"]))
    graph.initializer.append(numpy_helper.from_array(np.float32(1.2), "gain"))


def add_positions(graph):
    """A constant of the feature map's size, with which no other size can run."""
    index, node = next(each for each in enumerate(graph.node) if each[1].output[0] == "features8")
    node.output[0] = "plain"
    graph.node.insert(index + 1, make_node("Add", ["plain", "positions"], ["features8"]))
    graph.initializer.append(numpy_helper.from_array(np.ones((16, 16), np.float32), "positions"))


def mute_a_rare_class(graph):
    """A step after the head, for a class that no made-up image shows."""
    for node in graph.node:
        if node.op_type == "Conv" and node.output[0].startswith("class"):
            node.input.append("rarity")
    graph.node[-1].output[0] = "unmuted"
    graph.node.append(make_node("Mul", ["unmuted", "mask"], ["output"]))
    for name, values in (("rarity", [0, -12]), ("mask", [1, 1, 1, 1, 1, 1, 0])):
        graph.initializer.append(numpy_helper.from_array(np.float32(values), name))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (scale_one_grid, "the same boxes"),
        (add_positions, "not one that"),
        (mute_a_rare_class, "decodes its boxes"),
    ],
)
def test_a_graph_that_fails_its_proof_runs_unchanged(tmp_path, caplog, cat, change, cause):
    model = onnx.load(path := tiny_yolo(tmp_path / "x.onnx"))
    change(model.graph)
    onnx.save(model, path)
    with caplog.at_level(logging.INFO, "lookonce"):
        detector = Detector(path, device="cpu")
    assert "runs unchanged" in caplog.text
    assert cause in caplog.text
    assert (detector.card.head, detector.card.trims_padding) == ("yolox", False)
    ours, theirs = (found_by(on, cat, confidence=0) for on in (detector.pipeline, unchanged(path)))
    assert ours.xyxy.tolist() == theirs.xyxy.tolist() != []
    with pytest.raises(OptionError, match="only runs at 128"):
        Detector(path, device="cpu", size=192)


def test_the_first_convolution_takes_the_pixels_with_no_arithmetic_before_it(shared):
    path = shared / "reference/onnx/yolox-nano.onnx"
    cutting.cut(model := onnx.load(path), identify(path, Hints(labels=COCO)))
    first = next(node for node in model.graph.node if node.op_type == "Conv")
    before = graphs.ancestors(model.graph, first.input[:1])
    assert [node.op_type for node in before] == ["Cast", "Transpose"]
