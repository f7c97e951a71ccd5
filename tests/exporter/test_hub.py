"""`lookonce export hf:OWNER/REPO`, with tiny seeded models in the place of the hub's."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from lookonce import Detector
from lookonce_exporter import hub
from lookonce_exporter.export import Exporter
from lookonce_exporter.open_network import open_network
from lookonce_models.errors import ModelError, OptionError

SOURCE, SIZE = "hf:owner/tiny", {"height": 64, "width": 96}
PIXELS = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)
RESNET = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4, "layer_type": "basic"}
SMALL = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 5}
SMALL |= {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "id2label": {0: "N/A", 1: "a", 2: "b"}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "snapshot_download", lambda *_, **__: tmp_path)
    return tmp_path


def publish(folder, kind="detr"):
    """Save a model, and return its own outputs for `PIXELS`, and its processor."""
    if kind == "detr":
        backbone = transformers.ResNetConfig(**RESNET, out_indices=[4])
        config = transformers.DetrConfig(backbone_config=backbone, init_std=0.3, **SMALL)
        processor = transformers.DetrImageProcessor(size=SIZE)
    else:
        config = transformers.RTDetrConfig(
            backbone_config=transformers.RTDetrResNetConfig(**RESNET, out_indices=[2, 3, 4]),
            encoder_hidden_dim=32,
            encoder_in_channels=[8] * 3,
            decoder_in_channels=[32] * 3,
            initializer_range=0.3,
            **SMALL,
        )
        processor = transformers.RTDetrImageProcessor(size=SIZE)
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(config).eval()
    if kind == "detr":  # Training would leave the unused column far behind.
        model.class_labels_classifier.bias.data[0] = -20
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    with torch.no_grad():
        return model(**processor(images=PIXELS, return_tensors="pt")), processor


def test_an_exported_detr_finds_what_transformers_finds(folder):
    outputs, processor = publish(folder)
    [expected] = processor.post_process_object_detection(outputs, 0, [(64, 96)])
    card, network = open_network(SOURCE)
    Exporter(network, card).export(folder / "x.onnx", "fp32")

    detector = Detector(folder / "x.onnx", device="cpu")
    assert (detector.card.name, detector.card.labels) == ("tiny", ("a", "b"))
    found = detector.detect(PIXELS, confidence=0.001).detections
    order = expected["scores"].argsort(descending=True)
    assert [each.class_id + 1 for each in found] == expected["labels"][order].tolist()
    assert [each.confidence for each in found] == pytest.approx(expected["scores"][order], abs=1e-3)
    boxes = expected["boxes"][order].numpy().clip(0, [96, 64, 96, 64])
    assert np.array([each.box.xyxy for each in found]) == pytest.approx(boxes, abs=0.1)


def test_rt_detr_gets_the_pixels_that_its_processor_gives(folder):
    outputs, _ = publish(folder, "rt_detr")
    card, network = open_network(SOURCE)
    assert (card.head, card.width, card.height) == ("rt-detr-transformers", 96, 64)
    logits, _ = network(torch.from_numpy(PIXELS[None]))
    torch.testing.assert_close(logits, outputs.logits, atol=1e-3, rtol=0)
    with pytest.raises(OptionError, match="too much in int8"):
        Exporter(network, card).graph("int8")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "deformable_detr"}, "of the type deformable_detr"),
        ({"model_type": "d_fine", "use_focal_loss": False}, "without focal loss"),
        ({"model_type": "detr", "quantization_config": {"bits": 4}}, "is quantised"),
        ({"model_type": "rt_detr"}, "does not stretch"),
        ([], "unreadable settings"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(folder, config, cause):
    (folder / hub.CONFIG).write_text(json.dumps(config))
    (folder / hub.PREPROCESSOR).write_text('{"size": {"max_height": 64, "max_width": 64}}')
    (folder / hub.WEIGHTS).touch()
    with pytest.raises(ModelError, match=cause):
        open_network(SOURCE)


def test_weights_must_be_whole_and_safetensors(folder):
    publish(folder)
    weights = load_file(path := folder / hub.WEIGHTS)
    del weights["class_labels_classifier.bias"]
    save_file(weights, path, {"format": "pt"})
    with pytest.raises(ModelError, match="lacks 1 of"):
        open_network(SOURCE)
    path.rename(folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match=r"has no model\.safetensors"):
        open_network(SOURCE)


def test_only_three_files_of_the_revision_are_asked_for(monkeypatch):
    def refuse(name, revision, allow_patterns):
        raise OSError(f"{name} {revision} {len(allow_patterns)}")

    monkeypatch.setattr(hub, "snapshot_download", refuse)
    with pytest.raises(ModelError, match=r"cannot get .*: owner/tiny refs/pr/1 3"):
        open_network(f"{SOURCE}@refs/pr/1")
    with pytest.raises(OptionError, match="expected hf:OWNER/REPO"):
        open_network("hf:tiny")
