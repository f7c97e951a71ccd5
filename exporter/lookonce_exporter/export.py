"""Write a network as one ONNX file, checked against PyTorch."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from lookonce_exporter.files import replacing, with_checksum
from lookonce_exporter.graph import agreement, calibration, precision, stem, tracing
from lookonce_exporter.networks.layers import Normalise
from lookonce_models import embedded
from lookonce_models.backends.backend import Placement
from lookonce_models.card import Card, Precision
from lookonce_models.errors import ModelError, OptionError
from lookonce_models.families import family_of
from lookonce_models.families.detr import RawDetr
from lookonce_models.loading.loader import load, probes
from lookonce_models.utils.arrays import Tensors

# The largest relative difference from PyTorch, as `agreement` measures it.
TOLERANCES = {"fp32": 0.001, "fp16": 0.02, "int8": 0.2}
CHECKED_IMAGES, BATCH = 16, 3


def export_embedded_int8(card: Card, out: Path) -> None:
    """Write the embedded int8 file under this card.

    That file is calibrated already, and was checked on real photos.
    """
    with replacing(out) as draft:
        draft.write_bytes(_with_card(onnx.load(embedded.INT8), card, "int8"))


def _with_card(model: onnx.ModelProto, card: Card, kind: Precision) -> bytes:
    onnx.helper.set_model_props(model, card.model_copy(update={"precision": kind}).metadata)
    return with_checksum(model)


class Exporter:
    """Writes one network at any precision.

    `photos` calibrate int8, and should be like those that the model will see.
    """

    def __init__(self, network: nn.Module, card: Card, photos: Sequence[Path] = ()) -> None:
        self._network, self._card = network.eval(), card
        self._calibration = calibration.inputs_from(photos, card)

    def export(self, out: Path, kind: Precision) -> float:
        """Write the file, and return its relative difference from PyTorch."""
        return self.write(self.graph(kind), out, kind)

    def graph(self, kind: Precision) -> onnx.ModelProto:
        if kind == "int8":
            if isinstance(family_of(self._card), RawDetr):
                raise OptionError("a DETR loses too much in int8; export it in fp32 or fp16")
            if not self._calibration:
                raise OptionError("int8 needs --calibration, a folder of typical images")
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
        with replacing(out) as draft:
            draft.write_bytes(_with_card(model, self._card, kind))
            return self.check(draft, kind)

    def check(self, path: Path, kind: Precision) -> float:
        """Run the file as the server would, and return its relative difference from PyTorch."""
        card, backend = self._card, load(path, Placement("cpu", max_batch=BATCH)).backend
        images = calibration.spread(self._calibration, CHECKED_IMAGES) or probes(card)
        actual: list[Tensors] = []
        expected: list[Tensors] = []
        for start in range(0, len(images), backend.max_batch):
            batch = images[start : start + backend.max_batch]
            actual += backend.run(batch, alone=True)
            pixels = torch.from_numpy(np.stack([each[tracing.INPUT] for each in batch]))
            with torch.inference_mode():
                outputs = self._network(pixels)
            arrays = [each.numpy() for each in (outputs if len(card.outputs) > 1 else [outputs])]
            rows = zip(*arrays, strict=True)
            expected += [dict(zip(card.outputs, row, strict=True)) for row in rows]

        difference = None
        if kind != "fp32" and self._calibration and card.trained:
            difference = agreement.in_detections(actual, expected, card)
        if difference is None:
            difference = agreement.in_outputs(actual, expected, card)
        if not difference <= TOLERANCES[kind]:
            raise ModelError(
                f"the {kind} graph differs from PyTorch by {difference:.1%}; "
                f"expected at most {TOLERANCES[kind]:.1%}"
            )
        return difference

    @cached_property
    def _traced(self) -> onnx.ModelProto:
        return tracing.trace(self._network, self._card)
