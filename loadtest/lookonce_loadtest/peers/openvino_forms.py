"""A YOLO in OpenVINO's own format, as its users make it: in float, or in int8 by NNCF."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lookonce_models.backends.openvino import runtime
from lookonce_models.card import Card
from lookonce_models.imaging.decoding import decode
from lookonce_models.imaging.fitting import fit


def write(source: Path, card: Card, out: Path, calibration: Sequence[bytes] = ()) -> Path:
    """Write an XML file, for one image of the card's size. With photos, it is int8."""
    pixels = [fit(decode(each), card).tensors[card.inputs[0]][np.newaxis] for each in calibration]
    model = runtime().Core().read_model(source)
    if card.input_type == "uint8":
        model.reshape([1, card.height, card.width, 3])
    if pixels:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # NNCF would use it.
        import nncf

        nncf.set_log_level(logging.ERROR)
        in_float = nncf.IgnoredScope(names=_after_the_head(model), validate=False)
        preset = nncf.QuantizationPreset.MIXED
        model = nncf.quantize(model, nncf.Dataset(pixels), preset=preset, ignored_scope=in_float)
    out.parent.mkdir(exist_ok=True)
    runtime().save_model(model, out)
    return out


def _after_the_head(model: Any) -> list[str]:
    """The arithmetic that decodes boxes, which int8 would ruin."""
    before: set[str] = set()
    for node in reversed(model.get_ordered_ops()):
        is_layer = node.get_type_name() == "Convolution" and node.get_output_shape(0)[1] > 1
        if is_layer or node.friendly_name in before:
            before |= {
                node.friendly_name,
                *(each.node.friendly_name for each in node.input_values()),
            }
    return [node.friendly_name for node in model.get_ops() if node.friendly_name not in before]
