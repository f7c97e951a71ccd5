"""Write a network as one ONNX file, checked against PyTorch."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.linalg import norm
from torch import nn

from lookonce_exporter import calibration, graphs, precision, stem
from lookonce_exporter.files import replacing
from lookonce_exporter.layers import Normalise
from lookonce_models.arrays import Floats, Input
from lookonce_models.card import Card, Precision
from lookonce_models.devices import Placement
from lookonce_models.errors import ModelError, OptionError
from lookonce_models.heads import grid_scores
from lookonce_models.loading import load

# The largest difference from PyTorch's output, relative to its norm, in any of its parts.
TOLERANCES = {"fp32": 0.001, "fp16": 0.02, "int8": 0.2}
CHECKED_PICTURES = 3


class Exporter:
    """`photos` calibrate int8, and should be like those that the model will see."""

    def __init__(self, network: nn.Module, card: Card, photos: Sequence[Path] = ()) -> None:
        self._network, self._card = network.eval(), card
        self._calibration = calibration.inputs_from(photos, card)

    def export(self, out: Path, kind: Precision) -> float:
        """Return the file's relative difference from PyTorch."""
        return self.write(self.graph(kind), out, kind)

    def graph(self, kind: Precision) -> onnx.ModelProto:
        if kind == "int8":
            if not self._calibration:
                raise OptionError("int8 needs --calibration, a folder of typical pictures")
            layers = self._network.modules()
            normalise = next(layer for layer in layers if isinstance(layer, Normalise))
            model = precision.to_int8(self._traced, self._calibration, normalise=normalise)
            stem.regroup(model.graph, self._card.size_step or self._card.width)
            return model
        if kind == "fp16":
            return precision.to_fp16(self._traced)
        return self._traced

    def write(self, model: onnx.ModelProto, out: Path, kind: Precision) -> float:
        """Add the card and check the file. One that fails never appears at `out`."""
        card = self._card.model_copy(update={"precision": kind})
        onnx.helper.set_model_props(model, card.metadata)
        with replacing(out) as draft:
            draft.write_bytes(model.SerializeToString())
            return self.check(draft, kind)

    def check(self, path: Path, kind: Precision) -> float:
        pictures: list[Input] = self._calibration[:CHECKED_PICTURES] or calibration.blotches(
            self._card
        )
        with torch.inference_mode():
            expected = self._network(torch.from_numpy(np.stack(pictures))).numpy()
        actual = load(path, Placement("cpu", max_batch=len(pictures))).engine.run(
            pictures, alone=True
        )
        parts = zip(self._parts(actual), self._parts(expected), strict=True)
        # The 1 keeps scores that are all near zero from making a tiny error look large.
        difference = float(
            np.max([norm(ours - theirs) / (norm(theirs) + 1) for ours, theirs in parts])
        )
        if not difference <= TOLERANCES[kind]:
            raise ModelError(
                f"the {kind} graph differs from PyTorch by {difference:.1%}; "
                f"expected at most {TOLERANCES[kind]:.1%}"
            )
        return difference

    def _parts(self, output: Floats) -> list[Floats]:
        """Boxes and scores apart: in one norm, pixels would drown the scores."""
        if self._card.head == "yolov1":
            # An empty cell's classes are never trained, so they count only through the scores.
            scored = np.stack([grid_scores(grid, self._card) for grid in output])
            return [output[..., : -len(self._card.labels)], scored]
        # A WordTree's last column is a class id, which may flip on a tie.
        scores = [output[..., 5:]] if self._card.head == "darknet" else []
        return [output[..., :4], output[..., 4], *scores]

    @cached_property
    def _traced(self) -> onnx.ModelProto:
        return graphs.trace(self._network, self._card)
