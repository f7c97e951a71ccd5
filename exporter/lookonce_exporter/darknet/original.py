"""The YOLOv1 that the paper's authors released."""

import pickle
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

from lookonce_exporter.darknet.cfg import Section, parse
from lookonce_exporter.darknet.weights import Weights
from lookonce_exporter.networks import paper
from lookonce_models.errors import ModelError

NAME = "yolov1-original"
WEIGHT_COUNT = 194_254_718
# The authors' address is dead. This repository has the same public-domain parameters.
REPOSITORY, FILE = "LibreYOLO/LibreYOLO1b", "LibreYOLO1b.pt"
REVISION = "4349c7a823974cea5d29c5f306a99bcf441ef437"
# A layer's tensors under that checkpoint's names, in the order of a Darknet file.
TENSORS = (
    "bn.bias", "bn.weight", "bn.running_mean", "bn.running_var", "conv.bias", "conv.weight",
    "bias", "weight", "linear.bias", "linear.weight",
)  # fmt: skip


def sections() -> list[Section]:
    """The paper's convolutions, normalised, then a local layer for its first connected one."""
    lines = ["[net]", "width=448", "height=448", "channels=3"]
    for filters, size, stride in paper.FULL:
        lines += ["[convolutional]" if filters else "[maxpool]", f"size={size}", f"stride={stride}"]
        if filters:
            lines += [f"filters={filters}", "batch_normalize=1", "pad=1", "activation=leaky"]
    lines += ["[local]", "filters=256", "size=3", "pad=1", "activation=leaky", "[dropout]"]
    lines += ["[connected]", "output=1470", "activation=linear"]
    lines += ["[detection]", "classes=20", "side=7", "num=2", "sqrt=1"]
    return parse("\n".join(lines), NAME)


def mend(given: list[Section]) -> None:
    """Make a cfg fit the released weights.

    Darknet's own cfg for these weights says 3 boxes, where they have 2.
    """
    connected, detection = given[-2:]
    if (connected.text("output", ""), detection.text("num", "")) == ("1715", "3"):
        connected.options["output"] = ("1470", connected.line)
        detection.options["num"] = ("2", detection.line)


def download() -> Path:
    try:
        return Path(hf_hub_download(REPOSITORY, FILE, revision=REVISION))
    except OSError as error:
        raise ModelError(
            f"cannot get {FILE} from huggingface.co/{REPOSITORY}: {error.__cause__ or error}"
        ) from None


def read_checkpoint(path: Path) -> Weights:
    try:
        # `weights_only` admits tensors and plain containers, and nothing that could run code.
        state = torch.load(path, "cpu", weights_only=True, mmap=True)["model"]
        layers = sorted({int(key.split(".")[1]) for key in state})
        keys = (f"layers.{index}.{name}" for index in layers for name in TENSORS)
        values = torch.cat([state[key].float().flatten() for key in keys if key in state])
    except (pickle.UnpicklingError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is not a checkpoint of plain tensors: {error}") from None
    return Weights(values.numpy(), str(path))
