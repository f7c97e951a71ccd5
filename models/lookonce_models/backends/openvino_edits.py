"""Edits that make a graph of fixed shape faster in OpenVINO's bf16, and only there.

With a free shape, OpenVINO would run each of the new steps as a pass of its own.
"""

import math
from typing import Any

import numpy as np

# exp(y) is exp(y / 32), which is nearly a parabola, squared five times.
SQUARINGS = 5
# Each takes 8 ms more to compile, and the largest few hold most of the values.
MAX_EDITED_LAYERS = 48


def speed_up(model: Any, operators: Any) -> None:
    """`operators` is one of OpenVINO's opsets."""
    for reader in model.input(0).get_target_inputs():
        _keep_channels_last(reader.get_node(), operators)
    layers = sorted(filter(_is_silu, model.get_ordered_ops()), key=lambda x: -math.prod(x.shape))
    for layer in layers[:MAX_EDITED_LAYERS]:
        layer.output(0).replace(_silu(layer.input_value(0), operators).output(0))


def _is_silu(node: Any) -> bool:
    if node.get_type_name() != "Multiply":
        return False
    logits, gate = node.input_values()
    return bool(gate.node.get_type_name() == "Sigmoid" and gate.node.input_value(0) == logits)


def _silu(logits: Any, operators: Any) -> Any:
    """x / (1 + exp(-x)) to within 0.001, which is about what bf16 rounds away.

    OpenVINO's own SiLU is a fifth of YOLO26n's time. This takes it from 14.8 ms to 13.2.
    """
    add, multiply, power = operators.add, operators.multiply, 2**SQUARINGS
    # Past this the parabola rises again, and exp(-x) is as good as 0.
    bounded = operators.minimum(logits, np.float32(power))
    slope = add(multiply(bounded, np.float32(0.5 / power**2)), np.float32(-1 / power))
    exponential = add(multiply(slope, bounded), np.float32(1))
    for _ in range(SQUARINGS):
        exponential = multiply(exponential, exponential)
    return operators.divide(logits, add(exponential, np.float32(1)))


def _keep_channels_last(cast: Any, operators: Any) -> None:
    """Spare the pixels a transposition to planes and back, which takes 0.5 ms at 640×480.

    OpenVINO cancels the two unless it can move the first before the cast. A ReLU, which changes no
    byte's value, stands in the way of that.
    """
    if cast.get_type_name() == "Convert":
        for reader in cast.output(0).get_target_inputs():
            reader.replace_source_output(operators.relu(cast).output(0))
