import pytest
import torch
from torch import nn

from lookonce import Detector
from lookonce_exporter.checkpoints import Checkpoint
from lookonce_exporter.export import Exporter
from lookonce_exporter.networks.shrunk import Factorised, LightStem
from lookonce_models.errors import OptionError
from lookonce_trainer.run import CHECKPOINT, Run
from lookonce_trainer.shrinking.cost import multiply_adds
from lookonce_trainer.shrinking.factorising import Decomposition
from lookonce_trainer.shrinking.sensitivity import Sensitivity
from tests.trainer.shapes import SMALL


def decomposition_of(layer, inputs):
    sensitivity = Sensitivity(layer)
    with layer.register_forward_hook(sensitivity.observe):
        layer(inputs).square().sum().backward()
    return Decomposition(layer, sensitivity, layer.weight.numel())


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (4, 2)])
def test_at_full_rank_the_pair_is_the_convolution(kernel, stride):
    torch.manual_seed(0)
    layer, inputs = nn.Conv2d(4, 6, kernel, stride, 1), torch.randn(8, 4, 10, 12)
    pair = decomposition_of(layer, inputs).at_rank(4 * kernel)
    for form in (pair, pair.dense()):
        torch.testing.assert_close(form(inputs), layer(inputs), atol=1e-4, rtol=0)


def test_a_low_rank_keeps_what_the_images_use():
    torch.manual_seed(0)
    layer, inputs = nn.Conv2d(32, 32, 3, padding=1), torch.randn(8, 32, 10, 10)
    inputs[:, 5:] = 0
    pair = decomposition_of(layer, inputs).at_rank(16)
    assert (pair(inputs) - layer(inputs)).norm() < 0.1 * layer(inputs).norm()


@pytest.fixture(scope="module")
def start(few, tmp_path_factory):
    run = Run([few], folder := tmp_path_factory.mktemp("start"), SMALL, device="cpu")
    run.train()
    return folder / CHECKPOINT


def cost(path):
    checkpoint = Checkpoint.load(path)
    return sum(multiply_adds(checkpoint.network(), checkpoint.card).values())


def test_a_shrunk_run_resumes_exports_and_shrinks_again(few, start, tmp_path):
    settings = {"start": str(start), "shrink": 0.6, "batch": 2, "epochs": 2}
    whole = Run([few], tmp_path / "whole", settings, device="cpu")
    whole.checkpoint().save(tmp_path / "resumed" / CHECKPOINT)
    resumed = Run([few], tmp_path / "resumed", {}, resume=True, device="cpu")
    for run in (whole, resumed):
        run.train()
    assert whole.record.history == resumed.record.history
    assert whole.record.history[0]["features"] > 0

    path = tmp_path / "whole" / CHECKPOINT
    network = Checkpoint.load(path).network()
    assert {Factorised, LightStem} <= set(map(type, network.modules()))
    assert 0.55 < cost(path) / cost(start) <= 0.6
    assert Exporter(network, whole.card).export(tmp_path / "a.onnx", "fp32") < 0.001
    assert Detector(tmp_path / "a.onnx", size=192).card.grid == 3

    again = Run([few], tmp_path, settings | {"start": str(path), "shrink": 0.8}, device="cpu")
    again.checkpoint().save(tmp_path / CHECKPOINT)
    assert 0.7 < cost(tmp_path / CHECKPOINT) / cost(path) <= 0.8


def test_what_cannot_shrink_says_so(few, start, tmp_path):
    with pytest.raises(OptionError, match="needs a trained model"):
        Run([few], tmp_path, {"shrink": 0.5})
    with pytest.raises(OptionError, match=r"cannot shrink below 0\."):
        Run([few], tmp_path, {"start": str(start), "shrink": 0.01, "batch": 4, "epochs": 1})
