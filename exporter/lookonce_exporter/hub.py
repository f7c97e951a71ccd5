"""Open transformers' DETR, RT-DETR or D-FINE from the Hugging Face hub, to take uint8 pixels."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, cast

import torch
from huggingface_hub import snapshot_download
from pydantic import BaseModel, PositiveFloat, PositiveInt, TypeAdapter, ValidationError
from torch import Tensor, nn
from transformers import AutoModelForObjectDetection, PreTrainedModel

from lookonce_models.card import Card
from lookonce_models.errors import ModelError, OptionError, explain
from lookonce_models.families.detr import IMAGENET, Detr, TransformersRtDetr, class_fields

SOURCE = re.compile(r"hf:([\w.-]+/[\w.-]+)(?:@(.+))?")
FILES = CONFIG, PREPROCESSOR, WEIGHTS = (
    "config.json",
    "preprocessor_config.json",
    "model.safetensors",
)
# By `model_type`. Other detectors have outputs of the same names, which mean something else.
MODEL_TYPES = {
    "detr": Detr,
    "rt_detr": TransformersRtDetr,
    "rt_detr_v2": TransformersRtDetr,
    "d_fine": TransformersRtDetr,
}
# DETR's own size follows each image's shape. Stretching to this one scored far above a letterbox.
DETR_SIZE = 640, 480
SETTINGS = TypeAdapter(dict[str, Any])


def download(source: str) -> tuple[str, Path]:
    """The repository's name without its owner, and its folder in the Hugging Face cache.

    Only weights and settings are fetched, and nothing that could run.
    """
    match = SOURCE.fullmatch(source)
    if not match:
        raise OptionError(f"expected hf:OWNER/REPO, with an optional @REVISION; got {source}")
    repository, revision = match.groups()
    try:
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=[*FILES]))
    except Exception as error:  # The hub's errors and its HTTP client's share no closer base class.
        raise ModelError(f"cannot get {source} from huggingface.co: {error}") from None
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ModelError(
            f"{source} has no {' or '.join(missing)}; "
            "expected a transformers model with safetensors weights"
        )
    return repository.partition("/")[2], folder


class Preprocessor(BaseModel):
    """The settings in `preprocessor_config.json` that change what the network is given."""

    size: int | Mapping[str, PositiveInt | None] | None = None
    do_rescale: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    do_normalize: bool | None = None
    image_mean: tuple[float, ...] = IMAGENET["mean"]
    image_std: tuple[PositiveFloat, ...] = IMAGENET["spread"]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """The width and height that every image is stretched to, if there are such."""
        size = self.size if isinstance(self.size, Mapping) else {}
        width, height = size.get("width"), size.get("height")
        return (width, height) if width and height else None

    def mean_and_spread(self, usually_normalised: bool) -> tuple[list[float], list[float]]:
        """For each channel, in levels of 0 to 255."""
        white = 1 / self.rescale_factor if self.do_rescale else 1
        if usually_normalised if self.do_normalize is None else self.do_normalize:
            means, spreads = self.image_mean, self.image_std
            return [white * each for each in means], [white * each for each in spreads]
        return [0], [white]


class OnPixels(nn.Module):
    """Maps uint8 [N, H, W, 3] to a detector's logits and boxes."""

    def __init__(self, detector: nn.Module, mean: list[float], spread: list[float]) -> None:
        super().__init__()
        self.detector = detector
        self.mean = nn.Buffer(torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.spread = nn.Buffer(torch.tensor(spread, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        found = self.detector((images.float().permute(0, 3, 1, 2) - self.mean) / self.spread)
        return found.logits, found.pred_boxes


def read_detector(name: str, folder: Path) -> tuple[Card, nn.Module]:
    try:
        config = SETTINGS.validate_json((folder / CONFIG).read_bytes())
        preprocessor = Preprocessor.read(folder / PREPROCESSOR)
    except ValidationError as error:
        raise ModelError(f"{name} has unreadable settings: {explain(error)}") from None
    kind = str(config.get("model_type"))
    if kind not in MODEL_TYPES:
        raise ModelError(f"{name} is of the type {kind}; expected {', '.join(MODEL_TYPES)}")
    family = MODEL_TYPES[kind]
    if not config.get("use_focal_loss", True):
        raise ModelError(f"{name} was trained without focal loss, which lookonce cannot decode")
    if config.get("quantization_config"):  # Some quantisers fetch code of their own.
        raise ModelError(f"{name} is quantised; export the model that it was made from")
    if family is not Detr and not preprocessor.fixed_size:
        raise ModelError(f"{name} does not stretch images to one size, as lookonce would")

    detector = _load(name, folder)
    names = [label for _, label in sorted((detector.config.id2label or {}).items())]
    width, height = preprocessor.fixed_size or DETR_SIZE
    card = Card.model_validate(
        {
            "name": name,
            "network": kind,
            "head": family.name,
            "outputs": family.outputs,
            "width": width,
            "height": height,
            "grid": None,
            "boxes": None,
            "labels": names,
            **class_fields(names, len(names)),
        }
    )
    return card, OnPixels(detector, *preprocessor.mean_and_spread(family is Detr)).eval()


def _load(name: str, folder: Path) -> PreTrainedModel:
    # Its assertions about shapes have no form in ONNX.
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"
    logging.getLogger("transformers").setLevel(logging.ERROR)
    try:
        detector, report = AutoModelForObjectDetection.from_pretrained(
            folder,
            use_safetensors=True,
            trust_remote_code=False,
            # Kernels are code from the hub, and so may be an attention that the config names.
            use_kernels=False,
            attn_implementation="eager",
            dtype=torch.float32,
            output_loading_info=True,
        )
    except Exception as error:  # Its errors share no closer base class.
        raise ModelError(f"transformers cannot load {name}: {error}") from None
    # transformers fills these with random values, and only warns.
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"{name} lacks {len(missing)} of a detector's weights, as {missing[0]}")
    return cast(PreTrainedModel, detector)
