"""Open Darknet weights as a card and a PyTorch network."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from lookonce_exporter.darknet import layers, original
from lookonce_exporter.darknet.cfg import Section, parse
from lookonce_exporter.darknet.layers import Anchored, Detection
from lookonce_exporter.darknet.weights import Weights
from lookonce_exporter.networks.layers import Normalise
from lookonce_models.card import Card
from lookonce_models.errors import ModelError
from lookonce_models.labels import KNOWN
from lookonce_models.utils.files import read_text

# The largest layer of YOLOv4 at 2,048 pixels has half as many.
MAX_VALUES = 2**28
PLAIN_LAYERS: dict[str, Callable[[Section, torch.Size, Weights], nn.Module]] = {
    "convolutional": layers.convolutional,
    "connected": layers.connected,
    "local": layers.Local,
    "maxpool": layers.maxpool,
    "upsample": layers.upsample,
    "reorg": layers.Reorg,
    "dropout": layers.dropout,
}


class DarknetNetwork(nn.Module):
    @torch.no_grad()
    def __init__(self, sections: list[Section], weights: Weights) -> None:
        super().__init__()
        net, *body = sections
        self.size = net.count("width"), net.count("height")
        self.letterbox = net.flag("letter_box")
        if net.count("channels") != 3:
            raise net.fault("needs channels=3", "channels")
        self.normalise = Normalise()
        self.layers = nn.ModuleList()
        # For each layer, its inputs' places in the list of the image and every layer's output.
        self.sources: list[list[int]] = []

        # An image without data gives every shape, and finds every mismatch at its line.
        _check_room(net, 3 * self.size[0] * self.size[1])
        results = [torch.empty(1, 3, self.size[1], self.size[0], device="meta")]
        for section in body:
            try:
                sources = _sources(section, len(self.layers))
                layer = self._build(section, results[-1].shape[1:], weights)
                shapes = {name: each.to("meta") for name, each in layer.state_dict().items()}
                inputs = tuple(results[source] for source in sources)
                results.append(torch.func.functional_call(layer, shapes, inputs))
            except (RuntimeError, ValueError, IndexError, TypeError, ArithmeticError) as error:
                raise section.fault(f"does not fit its input: {error}") from None
            _check_room(section, results[-1].numel())
            section.check_all_read()
            self.layers.append(layer)
            self.sources.append(sources)

        self.heads = [each for each in self.layers if isinstance(each, Detection | Anchored)]
        if len({(each.head, each.classes) for each in self.heads}) != 1:
            raise body[-1].fault("must be [detection], [region] or [yolo], all with equal classes")
        weights.check_used_up()

    def _build(self, section: Section, shape: torch.Size, weights: Weights) -> nn.Module:
        match section.kind:
            case "route":
                return layers.Route(section)
            case "shortcut":
                return layers.Shortcut(section)
            case "detection":
                return Detection(section, shape)
            case "region" | "yolo":
                return Anchored(section, shape, self.size)
            case kind if kind in PLAIN_LAYERS:
                return PLAIN_LAYERS[kind](section, shape, weights)
        raise section.fault("is not a supported layer")

    def forward(self, images: Tensor) -> Tensor:
        results, outputs = [self.normalise(images)], []
        for layer, sources in zip(self.layers, self.sources, strict=True):
            results.append(layer(*(results[source] for source in sources)))
            if isinstance(layer, Detection | Anchored):
                outputs.append(results[-1])
        return torch.cat(outputs, dim=1)

    def card(self, name: str) -> Card:
        head = self.heads[0]
        usual = {len(labels): labels for labels in KNOWN.values()}
        is_grid = isinstance(head, Detection)
        return Card(
            name=name,
            labels=usual.get(head.classes) or tuple(map(str, range(head.classes))),
            network="darknet",
            head=head.head,
            width=self.size[0],
            height=self.size[1],
            resize="letterbox" if self.letterbox else "stretch",
            grid=head.side if is_grid else None,
            boxes=head.boxes if is_grid else None,
        )


def _check_room(section: Section, values: int) -> None:
    if values > MAX_VALUES:
        raise section.fault(f"has {values:,} values for an image; the limit is {MAX_VALUES:,}")


def _sources(section: Section, index: int) -> list[int]:
    key = {"route": "layers", "shortcut": "from"}.get(section.kind)
    named = [each + index * (each < 0) for each in section.numbers(key, int)] if key else []
    if not all(0 <= each < index for each in named):
        raise section.fault("names a layer that does not come before it", key or "")
    previous = [] if section.kind == "route" else [index]
    return previous + [each + 1 for each in named]


def read_darknet(path: Path, cfg: Path | None) -> tuple[Card, nn.Module]:
    weights = Weights.open(path)
    is_original = len(weights) == original.WEIGHT_COUNT
    if not cfg and not is_original:
        raise ModelError(
            f"{path} needs --cfg: it holds {len(weights):,} weights, "
            f"and only the released YOLOv1, with {original.WEIGHT_COUNT:,}, goes without"
        )
    sections = parse(read_text(cfg), str(cfg)) if cfg else original.sections()
    if is_original:
        original.mend(sections)
    network = DarknetNetwork(sections, weights)
    return network.card(path.stem), network


def read_original() -> tuple[Card, nn.Module]:
    network = DarknetNetwork(original.sections(), original.read_checkpoint(original.download()))
    trained_on = {"training_data": "PASCAL VOC 2007 and 2012, by the paper's authors"}
    return network.card(original.NAME).model_copy(update=trained_on), network
