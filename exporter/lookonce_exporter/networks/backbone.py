"""The default network: a pretrained timm backbone under a convolutional YOLOv1 head."""

from typing import cast

import timm
import torch
from timm.models import FeatureInfo
from torch import Tensor, nn

from lookonce_exporter.networks.layers import Bottleneck, EvenlyPadded, Normalise, convolution
from lookonce_models.errors import ModelError

CELL_PIXELS = 64
NECK, HEAD = 256, 384
# Few cells hold an object; starting from that belief keeps the first steps stable.
CONFIDENCE_PRIOR = -3.0
# In widths of the image. An idle predictor learns no size, and its `exp` could overflow.
MAX_BOX = 2


class BackboneYolo(nn.Module):
    """Maps uint8 [N, H, W, 3] to [N, H/64, W/64, 5B + C], for any multiple of 64."""

    def __init__(self, backbone: str, boxes: int, classes: int, pretrained: bool) -> None:
        super().__init__()
        self.boxes = boxes
        self.backbone = timm.create_model(
            backbone, pretrained=pretrained, features_only=True, out_indices=(-2, -1)
        )
        self._stages = stages = cast(FeatureInfo, self.backbone.feature_info)
        if stages.reduction() != [16, 32]:
            raise ModelError(f"{backbone} ends in strides {stages.reduction()}; expected [16, 32]")
        fine, coarse = stages.channels()
        EvenlyPadded.replace_in(self.backbone)
        self.normalise = Normalise.for_timm(self.backbone)

        self.fine = convolution(fine, NECK, 3, stride=2)
        self.coarse = convolution(coarse, NECK, 1)
        self.scene = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(coarse, NECK, 1))
        self.trunk = nn.Sequential(
            Bottleneck(NECK),
            Bottleneck(NECK),
            # A 3-wide kernel would be centred on the cell's corner and miss its far edge.
            convolution(NECK, HEAD, 4, stride=2),
            Bottleneck(HEAD),
        )
        self.box_tower = Bottleneck(HEAD)
        self.class_tower = Bottleneck(HEAD)
        self.box_output = nn.Conv2d(HEAD, 4 * boxes, 1)
        self.class_output = nn.Conv2d(HEAD, boxes + classes, 1)
        for output in (self.box_output, self.class_output):
            nn.init.normal_(output.weight, std=0.002)
        self.class_output.state_dict()["bias"][:boxes] = CONFIDENCE_PRIOR

    def early_layers(self) -> list[nn.Module]:
        """The backbone's layers up to the end of its stage of stride 4."""
        ends = [stage["module"] for stage in self._stages.info if stage["reduction"] == 4]
        layers = dict(self.backbone.named_children())
        names = list(layers)
        # Some backbones keep all their stages in one child, and are trained whole.
        count = names.index(ends[-1]) + 1 if ends and ends[-1] in names else 0
        return list(layers.values())[:count]

    def take_head_of(self, other: nn.Module) -> None:
        """Use another network's layers for all that follows the neck."""
        for name in ("trunk", "box_tower", "class_tower", "box_output", "class_output"):
            self.set_submodule(name, other.get_submodule(name))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.neck(images))

    def neck(self, images: Tensor) -> Tensor:
        """All that the head sees of the backbone, as [N, NECK, H/32, W/32]."""
        fine, coarse = self.backbone(self.normalise(images))
        features: Tensor = self.fine(fine) + self.coarse(coarse) + self.scene(coarse)
        return features

    def head(self, features: Tensor) -> Tensor:
        cells = self.trunk(features)
        box_features, class_features = self.box_tower(cells), self.class_tower(cells)
        # Sixteen-bit training would round positions to several pixels.
        with torch.autocast(features.device.type, enabled=False):
            geometry = self.box_output(box_features.float())
            logits = self.class_output(class_features.float())
        return self.activate(geometry.permute(0, 2, 3, 1), logits.permute(0, 2, 3, 1))

    def activate(self, geometry: Tensor, logits: Tensor) -> Tensor:
        """Give raw outputs their YOLOv1 meaning. Sizes are learnt in cells, so they suit any S."""
        side = geometry.new_ones(geometry.shape[1]).sum()
        offsets = geometry[..., : 2 * self.boxes] + 0.5
        log_sizes = geometry[..., 2 * self.boxes :]
        # The gradient passes the bound, so that a box which reaches it can shrink again.
        log_sizes = log_sizes - (log_sizes - (MAX_BOX * side / 2).log()).relu().detach()
        root_sizes = (log_sizes / 2).exp() * (2 / side).sqrt()
        confidences = logits[..., : self.boxes].sigmoid()
        columns = []
        for box in range(self.boxes):
            pair = slice(2 * box, 2 * box + 2)
            columns += [offsets[..., pair], root_sizes[..., pair], confidences[..., box : box + 1]]
        return torch.cat([*columns, logits[..., self.boxes :].softmax(dim=-1)], dim=-1)
