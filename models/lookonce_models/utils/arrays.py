"""Names for the array types that cross module borders."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Tensor = NDArray[Any]
# One input of a graph, or its outputs, by name and without the batch axis.
Tensors = Mapping[str, Tensor]
