"""Darknet's output layers, which here also decode their boxes."""

from pathlib import Path

import torch
from torch import Tensor, nn

from lookonce_exporter.darknet.cfg import Section
from lookonce_models.utils.files import read_text

TREE_THRESHOLD = 0.5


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


class WordTree(nn.Module):
    """YOLO9000's classes in a hierarchy, with a softmax over each set of siblings.

    It walks down the tree while it stays sure, and returns the class where it stops.
    """

    first_child: Tensor
    child_count: Tensor
    ranks: Tensor

    def __init__(self, section: Section, classes: int) -> None:
        super().__init__()
        parents = _read_parents(section, classes)
        # The last row stands for the root, which is the parent -1.
        first_child, child_count, depths = ([0] * (classes + 1) for _ in range(3))
        for node, parent in enumerate(parents):
            if not node or parent != parents[node - 1]:
                first_child[parent], child_count[parent] = node, 0
            child_count[parent] += 1
            depths[node] = depths[parent] + 1
        self.depth, self.root = max(depths), classes
        self.register_buffer("first_child", torch.tensor(first_child))
        self.register_buffer("child_count", torch.tensor(child_count))
        self.register_buffer("ranks", torch.arange(max(child_count)))

    def forward(self, logits: Tensor) -> Tensor:
        probability = sureness = torch.ones_like(logits[..., :1])
        node = torch.full_like(probability, self.root, dtype=torch.long)
        for level in range(self.depth):
            first, count = self.first_child[node], self.child_count[node]
            siblings = logits.gather(-1, (first + self.ranks).clamp(max=self.root - 1))
            shares = siblings.masked_fill(self.ranks >= count, -1e9).softmax(dim=-1)
            share, rank = shares.max(dim=-1, keepdim=True)
            probability = probability * share
            # Darknet tests the product of the path's absolute probabilities, not just the last.
            sureness = sureness * probability
            onward = (sureness > TREE_THRESHOLD) & (count > 0)
            node = torch.where(onward, first + rank, node) if level else first + rank
        return node.float()


def _read_parents(section: Section, classes: int) -> list[int]:
    named, folder = Path(section.text("tree")), Path(section.source).parent
    # Darknet's cfg files name it from Darknet's own folder, which is above theirs.
    places = [folder / named, folder.parent / named, folder / named.name, named]
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise section.fault(f"needs {named}; put it beside the cfg", "tree")
    try:
        parents = [int(line.split()[1]) for line in read_text(path).splitlines() if line.strip()]
    except (IndexError, ValueError):
        raise section.fault(f"needs a name and a parent on each line of {path}", "tree") from None
    if len(parents) != classes or any(not -1 <= each < node for node, each in enumerate(parents)):
        raise section.fault(f"needs {classes} classes in {path}, each after its parent", "tree")
    return parents
