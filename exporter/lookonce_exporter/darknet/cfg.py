"""Parse a cfg file into sections, and notice every option that goes unread."""

from dataclasses import dataclass, field
from typing import TypeVar

from lookonce_models.errors import ModelError

Number = TypeVar("Number", int, float)

ALIASES = {"network": "net", "conv": "convolutional", "conn": "connected", "max": "maxpool"}
# These steer training, or Darknet's own thresholds and NMS, and not what the network returns.
HARMLESS = {
    "absolute", "beta_nms", "beta1", "bias_match", "burnin_update", "class_scale",
    "cls_normalizer", "coord_scale", "counters_per_class", "delta_normalizer", "dont_update",
    "dropblock", "dropblock_size_abs", "dropblock_size_rel", "focal_loss", "forced",
    "ignore_thresh", "iou_loss", "iou_normalizer", "iou_thresh", "iou_thresh_kind", "jitter",
    "label_smooth_eps", "learning_rate", "map", "max", "max_delta", "nms_kind", "noobject_scale",
    "obj_normalizer", "object_scale", "objectness_smooth", "onlyforward", "probability", "random",
    "reorg", "rescore", "resize", "stopbackward", "thresh", "train_only_bn", "truth_thresh",
    "uc_normalizer",
}  # fmt: skip


@dataclass
class Section:
    kind: str
    source: str
    line: int
    # Each option's text, and its line.
    options: dict[str, tuple[str, int]] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)

    def text(self, key: str, default: str | None = None) -> str:
        self.read.add(key)
        if key in self.options:
            return self.options[key][0]
        if default is None:
            raise self.fault(f"needs {key}")
        return default

    def numbers(self, key: str, kind: type[Number], default: str | None = None) -> list[Number]:
        text = self.text(key, default)
        try:
            return [kind(item) for item in text.removesuffix(",").split(",")]
        except ValueError:
            raise self.fault(f"has {key}={text}; expected {kind.__name__} values", key) from None

    def count(self, key: str, default: int | None = None, least: int = 1) -> int:
        values = self.numbers(key, int, None if default is None else str(default))
        if len(values) != 1 or values[0] < least:
            raise self.fault(f"has {key}={self.text(key, '')}; expected {least} or more", key)
        return values[0]

    def flag(self, key: str) -> bool:
        return bool(self.count(key, 0, least=0))

    def check_all_read(self) -> None:
        for key, (text, _) in self.options.items():
            # Every switch that we lack is off by default.
            if key not in self.read | HARMLESS and (text != "0" or key.startswith("scale")):
                raise self.fault(f"has {key}={text}, which is not supported", key)

    def fault(self, problem: str, key: str = "") -> ModelError:
        line = self.options[key][1] if key in self.options else self.line
        return ModelError(f"{self.source}:{line}: [{self.kind}] {problem}")


def parse(text: str, source: str) -> list[Section]:
    sections: list[Section] = []
    for number, raw in enumerate(text.splitlines(), start=1):
        line = "".join(raw.partition("#")[0].split())  # Darknet ignores spaces, even in values.
        key, equals, value = line.partition("=")
        if not line or line.startswith(";"):
            continue
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(ALIASES.get(line[1:-1], line[1:-1]), source, number))
        elif equals and sections:
            sections[-1].options.setdefault(key, (value, number))  # Darknet takes the first.
        else:
            raise ModelError(
                f"{source}:{number}: expected [section] or key=value; got {raw[:60]!r}"
            )
    if len(sections) < 2 or sections[0].kind != "net":
        raise ModelError(f"{source} is no Darknet cfg; expected [net], then layers")
    return sections
