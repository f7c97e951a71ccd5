"""Darknet's output layers, which here also decode their boxes."""

import torch
from torch import Tensor, nn

from lookonce_exporter.darknet.cfg import Section
from lookonce_exporter.darknet.tree import WordTree


class Detection(nn.Module):
    """Reorders YOLOv1's three blocks (classes, confidences, boxes) into [N, S, S, 5B + C]."""

    head = "yolov1"

    def __init__(self, section: Section, shape: torch.Size) -> None:
        super().__init__()
        self.side, self.boxes = section.count("side", 7), section.count("num", 1)
        self.classes = section.count("classes", 1)
        self.softmax, self.roots = section.flag("softmax"), section.flag("sqrt")
        _check_coords(section)
        _check_input(section, shape.numel(), self.side**2 * (5 * self.boxes + self.classes))

    def forward(self, output: Tensor) -> Tensor:
        cells, grid = self.side**2, (-1, self.side, self.side)
        sizes = [cells * self.classes, cells * self.boxes, cells * self.boxes * 4]
        classes, confidences, boxes = output.flatten(1).split(sizes, dim=1)
        classes = classes.reshape(*grid, self.classes)
        offsets, extents = boxes.reshape(*grid, self.boxes, 4).split(2, dim=-1)
        roots = extents if self.roots else extents.clamp(min=0).sqrt()
        fields = torch.cat([offsets, roots, confidences.reshape(*grid, self.boxes, 1)], dim=-1)
        return torch.cat([fields.flatten(3), classes.softmax(-1) if self.softmax else classes], -1)


class Anchored(nn.Module):
    """`[region]` and `[yolo]`, as [N, boxes, 5 + C] in pixels; with a WordTree, [N, boxes, 6]."""

    cells: Tensor
    anchors: Tensor
    strides: Tensor

    def __init__(self, section: Section, shape: torch.Size, size: tuple[int, int]) -> None:
        super().__init__()
        is_region, self.classes = section.kind == "region", section.count("classes", 20)
        channels, rows, columns = shape
        strides = torch.tensor([size[0] / columns, size[1] / rows])
        # `[region]` measures its anchors in cells, and `[yolo]` in pixels.
        anchors = _anchors(section) * (strides if is_region else 1)
        _check_coords(section)
        _check_input(section, channels, len(anchors) * (5 + self.classes))

        self.softmax = is_region and section.flag("softmax")
        self.tree = (
            WordTree(section, self.classes) if is_region and section.text("tree", "") else None
        )
        self.head = "yolo9000" if self.tree else "darknet"
        self.spread = 1.0 if is_region else section.numbers("scale_x_y", float, "1")[0]
        # Scaled YOLOv4 applies the logistic function in the layer before, and squares its sizes.
        self.activated = not is_region and section.flag("new_coords")
        cells = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)
        self.register_buffer("cells", cells - (self.spread - 1) / 2)
        self.register_buffer("anchors", anchors[:, None])
        self.register_buffer("strides", strides)

    def forward(self, output: Tensor) -> Tensor:
        fields = output.flatten(2).unflatten(1, (len(self.anchors), -1)).transpose(2, 3)
        offsets, sizes, objectness, classes = fields.split([2, 2, 1, self.classes], dim=-1)
        if not self.activated:
            offsets, objectness = offsets.sigmoid(), objectness.sigmoid()
        centres = (self.cells + self.spread * offsets) * self.strides
        sizes = self.anchors * ((2 * sizes) ** 2 if self.activated else sizes.exp())
        if self.tree:
            corners = [centres - sizes / 2, centres + sizes / 2]
            return torch.cat([*corners, objectness, self.tree(classes)], dim=-1).flatten(1, 2)
        if not self.activated:
            classes = classes.softmax(-1) if self.softmax else classes.sigmoid()
        return torch.cat([centres, sizes, objectness, classes], dim=-1).flatten(1, 2)


def _anchors(section: Section) -> Tensor:
    values, count = section.numbers("anchors", float), section.count("num", 1)
    if len(values) != 2 * count:
        raise section.fault(f"has num={count}, but {len(values) / 2:g} anchors", "anchors")
    every = ",".join(map(str, range(count)))
    mask = section.numbers("mask", int, every) if section.kind == "yolo" else list(range(count))
    if not set(mask) <= set(range(count)):
        raise section.fault(f"has a mask outside its {count} anchors", "mask")
    return torch.tensor(values).view(-1, 2)[mask]


def _check_coords(section: Section) -> None:
    if section.count("coords", 4) != 4:
        raise section.fault("needs coords=4", "coords")


def _check_input(section: Section, given: int, needed: int) -> None:
    if given != needed:
        raise section.fault(f"needs {needed} outputs from the layer before it, which has {given}")
