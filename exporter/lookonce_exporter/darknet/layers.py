"""Darknet's layers, each built from its section, its input's shape and the weights.

The output layers here also decode their boxes.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookonce_exporter.darknet.cfg import Section
from lookonce_exporter.darknet.weights import Weights
from lookonce_models.utils.files import read_text

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": lambda: nn.LeakyReLU(0.1),
    "relu": nn.ReLU,
    "logistic": nn.Sigmoid,
    "mish": nn.Mish,
    "swish": nn.SiLU,
}
# Darknet's GPU code, with which weights are trained. Its CPU code differs slightly.
EPSILON = 1e-5
TREE_THRESHOLD = 0.5


def activation(section: Section, default: str = "logistic") -> nn.Module:
    name = section.text("activation", default)
    if name not in ACTIVATIONS:
        raise section.fault(
            f"has activation={name}; expected {', '.join(ACTIVATIONS)}", "activation"
        )
    return ACTIVATIONS[name]()


def convolutional(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    filters, size, groups = (section.count(key, 1) for key in ("filters", "size", "groups"))
    padding = section.count("padding", 0, least=0)
    padding = size // 2 if section.flag("pad") else padding
    stride = section.count("stride", 1)
    layer = nn.Conv2d(shape[0], filters, size, stride, padding, groups=groups, device="meta")
    scale, bias = _normalisation(section, weights.take(filters), weights)
    kernel = weights.take(*layer.weight.shape).mul_(scale.view(-1, 1, 1, 1))
    return nn.Sequential(_filled(layer, kernel, bias), activation(section))


def connected(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    inputs, outputs = shape.numel(), section.count("output", 1)
    bias = weights.take(outputs)
    matrix = (
        weights.take(inputs, outputs).T if weights.transposed else weights.take(outputs, inputs)
    )
    scale, bias = _normalisation(section, bias, weights)
    layer = _filled(nn.Linear(inputs, outputs, device="meta"), matrix.mul_(scale[:, None]), bias)
    return nn.Sequential(nn.Flatten(), layer, activation(section))


class Local(nn.Module):
    """Each place has filters of its own: a grouped convolution, with one group for each place."""

    def __init__(self, section: Section, shape: torch.Size, weights: Weights) -> None:
        super().__init__()
        channels, *sides = shape
        filters, size, stride = (section.count(key, 1) for key in ("filters", "size", "stride"))
        padding = section.count("pad", 0, least=0)
        if padding and (padding, size) != (1, 3):  # Darknet's own sizes disagree then.
            raise section.fault("can be padded only with pad=1 and size=3", "pad")
        rows, columns = ((side + 2 * padding - size) // stride + 1 for side in sides)
        places, patch = rows * columns, channels * size * size
        self.unfold = nn.Unfold(size, padding=padding, stride=stride)
        self.output_shape = (rows, columns, filters)
        bias = weights.take(filters, places).T.flatten()
        layer = nn.Conv2d(places * patch, places * filters, 1, groups=places, device="meta")
        self.convolution = _filled(layer, weights.take(*layer.weight.shape), bias)
        self.activation = activation(section)

    def forward(self, features: Tensor) -> Tensor:
        patches = self.unfold(features).transpose(1, 2).flatten(1)[..., None, None]
        output: Tensor = self.activation(self.convolution(patches))
        return output.reshape(-1, *self.output_shape).permute(0, 3, 1, 2)


def maxpool(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    stride = section.count("stride", 1)
    size = section.count("size", stride)
    padding = section.count("padding", size - 1, least=0)
    before = padding // 2
    # Darknet's odd pixel of padding is on the right and bottom; few windows ever reach it.
    if all(
        (side + padding - size) // stride == (side + 2 * before - size) // stride
        for side in shape[1:]
    ):
        return nn.MaxPool2d(size, stride, before)
    # A copy of the edge cannot change a maximum, and unlike minus infinity it suits int8.
    return nn.Sequential(nn.ReplicationPad2d((0, 1, 0, 1)), nn.MaxPool2d(size, stride, before))


def upsample(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    return nn.Upsample(scale_factor=section.count("stride", 2))


def dropout(section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
    return nn.Identity()


class Reorg(nn.Module):
    """Darknet's `[reorg]` layer.

    Not a plain space-to-depth: Darknet reads its input as if it had the output's proportions.
    """

    def __init__(self, section: Section, shape: torch.Size, weights: Weights) -> None:
        super().__init__()
        self.stride, self.shape = section.count("stride", 1), shape

    def forward(self, features: Tensor) -> Tensor:
        (channels, height, width), step = self.shape, self.stride
        blocks = features.reshape(-1, channels // step**2, height, step, width, step)
        gathered = blocks.permute(0, 3, 5, 1, 2, 4)
        return gathered.reshape(-1, channels * step**2, height // step, width // step)


class Route(nn.Module):
    def __init__(self, section: Section) -> None:
        super().__init__()
        self.groups, self.group = section.count("groups", 1), section.count("group_id", 0, least=0)

    def forward(self, *sources: Tensor) -> Tensor:
        parts = [
            source.unflatten(1, (self.groups, -1))[:, self.group] if self.groups > 1 else source
            for source in sources
        ]
        return torch.cat(parts, dim=1)


class Shortcut(nn.Module):
    def __init__(self, section: Section) -> None:
        super().__init__()
        self.activation = activation(section, "linear")

    def forward(self, features: Tensor, earlier: Tensor) -> Tensor:
        if features.shape[2:] != earlier.shape[2:]:
            raise ValueError("it joins layers of different sizes")
        if features.shape[1] != earlier.shape[1]:  # Darknet adds the channels that both have.
            earlier = functional.pad(earlier, (0, 0, 0, 0, 0, features.shape[1] - earlier.shape[1]))
        output: Tensor = self.activation(features + earlier)
        return output


def _normalisation(section: Section, bias: Tensor, weights: Weights) -> tuple[Tensor, Tensor]:
    """Batch normalisation as a scale for each filter, and the bias that goes with it."""
    if not section.flag("batch_normalize"):
        return torch.ones_like(bias), bias
    scale, mean, variance = weights.take(3, len(bias))
    scale = scale / (variance + EPSILON).sqrt()
    return scale, bias - mean * scale


def _filled(layer: nn.Module, weight: Tensor, bias: Tensor) -> nn.Module:
    layer.load_state_dict({"weight": weight.contiguous(), "bias": bias}, assign=True)
    return layer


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
