import pytest
import timm
import torch
from torch import nn

from lookonce_exporter.networks import building
from lookonce_exporter.networks.layers import EvenlyPadded, Normalise
from lookonce_models.errors import UnknownModelError
from lookonce_models.labels import VOC

NAMES = ["yolov1", "fast-yolo", "yolov1-vgg16", "resnet18", "mobilenetv3_large_100"]


@pytest.fixture
def weightless(monkeypatch):
    """Shapes without the memory or the arithmetic."""
    monkeypatch.setattr(Normalise, "for_timm", lambda _: Normalise())
    with torch.device("meta"):
        yield


@torch.no_grad()
def output_shape(card):
    images = torch.zeros(2, card.height, card.width, 3, dtype=torch.uint8)
    return building.build(card)(images).shape[1:]


@pytest.mark.parametrize("name", NAMES)
def test_s_b_and_c_are_parameters(request, name):
    if name in building.PAPER:
        request.getfixturevalue("weightless")
    assert output_shape(building.new_card(name, VOC)) == (7, 7, 30)
    assert output_shape(building.new_card(name, ("a", "b"), size=320, boxes=3)) == (5, 5, 17)


@pytest.mark.parametrize(("name", "convolutions"), [("yolov1", 24), ("fast-yolo", 9)])
def test_the_papers_layer_counts(weightless, name, convolutions):
    network = building.build(building.new_card(name, VOC))
    assert sum(isinstance(layer, nn.Conv2d) for layer in network.modules()) == convolutions
    if name == "yolov1":
        assert round(sum(each.numel() for each in network.parameters()) / 1e6, 1) == 271.7


@torch.no_grad()
def test_one_mean_for_all_channels_leaves_a_backbones_function_alone():
    backbone = timm.create_model("resnet18").eval()
    stem = nn.Sequential(backbone.conv1, backbone.bn1)
    images = torch.randint(256, (1, 32, 32, 3), dtype=torch.uint8)
    mean, std = (torch.tensor(backbone.pretrained_cfg[key]) for key in ("mean", "std"))
    before = stem(((images / 255 - mean) / std).permute(0, 3, 1, 2))
    after = stem(Normalise.for_timm(backbone)(images))
    torch.testing.assert_close(after[..., 2:-2, 2:-2], before[..., 2:-2, 2:-2], atol=1e-4, rtol=0)


@torch.no_grad()
def test_constant_padding_leaves_a_tensorflow_backbones_function_alone():
    backbone = timm.create_model("tf_efficientnet_lite0", features_only=True).eval()
    images = torch.randn(1, 3, 64, 128)
    before = backbone(images)
    EvenlyPadded.replace_in(backbone)
    assert isinstance(backbone.conv_stem, EvenlyPadded)
    torch.testing.assert_close(backbone(images), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["nothing", "hf-hub:someone/resnet18", "hf_hub:a/b.c"])
def test_a_checkpoint_can_name_only_a_known_network(name):
    with pytest.raises(UnknownModelError, match="no network"):
        building.build(building.new_card(name, VOC))
