"""Open transformers' DETR, RT-DETR or D-FINE as a card and a network that takes uint8 pixels."""

import logging
import os
from pathlib import Path
from typing import Any, cast

import torch
from pydantic import TypeAdapter, ValidationError
from torch import Tensor, nn
from transformers import AutoModelForObjectDetection, PreTrainedModel

from lookonce_exporter.hub.preprocessor import Preprocessor
from lookonce_exporter.hub.repository import CONFIG, PREPROCESSOR
from lookonce_models.card import Card
from lookonce_models.errors import ModelError, explain
from lookonce_models.families.detr import Detr
from lookonce_models.families.queries import class_fields
from lookonce_models.families.rt_detr_transformers import TransformersRtDetr

# By `model_type`. Other detectors have outputs of the same names, which mean something else.
FAMILIES = {
    "detr": Detr,
    "rt_detr": TransformersRtDetr,
    "rt_detr_v2": TransformersRtDetr,
    "d_fine": TransformersRtDetr,
}
# DETR's own size follows each image's shape. Stretching to this one scored far above a letterbox.
DETR_SIZE = 640, 480
SETTINGS = TypeAdapter(dict[str, Any])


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
    if kind not in FAMILIES:
        raise ModelError(f"{name} is of the type {kind}; expected {', '.join(FAMILIES)}")
    family = FAMILIES[kind]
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
