"""YOLO9000's WordTree: classes in a hierarchy, with a softmax over each set of siblings."""

from pathlib import Path

import torch
from torch import Tensor, nn

from lookonce_exporter.darknet.cfg import Section
from lookonce_models.utils.files import read_text

THRESHOLD = 0.5


class WordTree(nn.Module):
    """Walks down the tree while it stays sure, and returns the class where it stops."""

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
            onward = (sureness > THRESHOLD) & (count > 0)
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
