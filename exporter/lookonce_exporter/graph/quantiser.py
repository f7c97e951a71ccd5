"""Turn an ONNX file's graph into int8, with more or fewer of its sensitive layers left in float."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from lookonce_exporter.graph import agreement, calibration, int8, stem
from lookonce_models.backends.backend import Placement
from lookonce_models.backends.cpu import CpuBackend
from lookonce_models.errors import ModelError
from lookonce_models.loading import graphs
from lookonce_models.loading.proving import Network
from lookonce_models.utils.arrays import Tensors

# The first opset whose DequantizeLinear has a scale for each channel.
PER_CHANNEL_OPSET = 13
# Layers are judged in so many blocks of neighbours. Single layers in float would each cost a
# conversion there and back.
BLOCKS = 12
# The shares of the layers that are worth trying in float.
SHARES_IN_FLOAT = (0, 1 / 12, 1 / 4, 1 / 2)
CHECKED_INPUTS = 6

log = logging.getLogger("lookonce")


class Quantiser:
    """The int8 forms of one network, calibrated on `photos`."""

    def __init__(self, network: Network, photos: Sequence[Path]) -> None:
        if network.card.precision == "int8":
            raise ModelError(f"{network.path} is int8 already; start from its fp32 or fp16 export")
        model = graphs.read(network.source)
        graphs.widen(model.graph)
        if max(each.version for each in model.opset_import) < PER_CHANNEL_OPSET:
            model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
        int8.name_nodes(model.graph)
        input_type = network.card.input_type.replace("16", "32")
        self.card = network.changed(precision="int8", input_type=input_type).card
        self._model, self._inputs = model, calibration.inputs_from(photos, self.card)
        self._forms: dict[float, onnx.ModelProto] = {}

    def for_onnx_runtime(self, share_in_float: float) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self._form(share_in_float))
        if self._normalisation(share_in_float):
            stem.regroup(model.graph, self.card.size_step or self.card.width)
        return model

    def for_openvino(self, share_in_float: float) -> onnx.ModelProto:
        return int8.for_openvino(self._form(share_in_float), self._model)

    def change_in(self, model: onnx.ModelProto) -> float:
        """The share by which this form changes the detections in some of the photos."""
        return agreement.in_detections(self._outputs(model), self._expected, self.card) or 0

    def _form(self, share: float) -> onnx.ModelProto:
        if share not in self._forms:
            batch, normalise = self.card.fixed_batch or 1, self._normalisation(share)
            in_float = self._in_float(share)
            log.info("Quantising, with %.0f%% of the layers in float", 100 * share)
            self._forms[share] = int8.to_int8(self._model, self._inputs, batch, normalise, in_float)
        return self._forms[share]

    def _in_float(self, share: float) -> set[str]:
        return set().union(*self._blocks_by_harm[: round(share * BLOCKS)]) if share else set()

    @cached_property
    def _blocks_by_harm(self) -> list[set[str]]:
        """The names of each block's nodes. First is the block whose rounding alone changes most."""
        nodes = self._model.graph.node
        layers = np.cumsum([node.op_type in graphs.WEIGHTED for node in nodes])
        blocks: list[set[str]] = [set() for _ in range(BLOCKS)]
        for node, layer in zip(nodes, layers, strict=True):
            blocks[max(layer - 1, 0) * BLOCKS // layers[-1]].add(node.name)

        def harm(block: set[str]) -> float:
            log.info("Trying block %d of %d alone in int8", blocks.index(block) + 1, BLOCKS)
            return self.change_in(
                int8.without_rounding(
                    self._form(0), self._model, lambda writer, _: writer.name not in block
                )
            )

        return sorted(filter(None, blocks), key=harm, reverse=True)

    def _normalisation(self, share: float) -> int8.Normalisation | None:
        """How the graph scales its pixels, if its first convolution can read them as they are."""
        first = next((node for node in self._model.graph.node if node.op_type == "Conv"), None)
        if first is None:
            raise ModelError("the network cannot be quantised: it has no convolutions")
        if self.card.input_type != "uint8" or first.name in self._in_float(share):
            return None
        shape = (self.card.fixed_batch or 1, self.card.height, self.card.width, 3)
        pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        [seen] = calibration.observe(self._model, first.input[:1], [{self.card.inputs[0]: pixels}])
        actual, planes = seen[first.input[0]], pixels.transpose(graphs.TO_PLANES)
        spread = 255 / float(np.ptp(actual))
        mean = round(-float(actual.min()) * spread)
        fits = actual.shape == planes.shape and np.allclose(
            actual * spread + mean, planes, atol=0.01
        )
        return int8.Normalisation(mean, spread) if fits and 0 <= mean <= 255 else None

    @cached_property
    def _expected(self) -> list[Tensors]:
        return self._outputs(self._model)

    def _outputs(self, model: onnx.ModelProto) -> list[Tensors]:
        backend = CpuBackend(model.SerializeToString(), self.card, Placement(max_batch=1))
        return [backend.run([each], alone=True)[0] for each in self._inputs[:CHECKED_INPUTS]]
