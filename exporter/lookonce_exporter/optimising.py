"""Search sizes, precisions and runtimes for the fastest form of a model that is accurate enough."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx

from lookonce_exporter import measuring
from lookonce_exporter.files import replacing, with_card
from lookonce_exporter.graph.calibration import spread
from lookonce_exporter.graph.quantiser import SHARES_IN_FLOAT, Quantiser
from lookonce_models.backends import openvino
from lookonce_models.backends.backend import Device, Placement
from lookonce_models.card import Card
from lookonce_models.datasets import Dataset
from lookonce_models.errors import DatasetError, DeviceError, ModelError
from lookonce_models.loading import graphs, runtimes
from lookonce_models.loading.proving import Network
from lookonce_models.pipeline import Pipeline

MAX_CALIBRATION_PHOTOS, MAX_CHECKED_PHOTOS = 32, 500
# Sizes go down in steps of about a tenth, to this share of the original's.
MIN_SHARE_OF_SIZE = 0.4
THRESHOLDS, MIN_FALL_OF_SCORES = (0.25, 0.5, 0.75), 0.02

log = logging.getLogger("lookonce")


@dataclass(frozen=True)
class Trial:
    """One form of the model, as measured. `loss` is in points of `accuracy`."""

    network: Network
    device: Device
    share_in_float: float
    milliseconds: float
    accuracy: float
    loss: float


class Search:
    """Without a data set, accuracy is judged against the original's own detections."""

    def __init__(
        self, network: Network, photos: Sequence[Path], dataset: Dataset | None, max_loss: float
    ) -> None:
        self._original, self._max_loss = network, max_loss
        photos = measuring.unscored(photos, dataset)
        count = MAX_CALIBRATION_PHOTOS if dataset else min(MAX_CALIBRATION_PHOTOS, len(photos) // 4)
        if not count:
            raise DatasetError(
                "that is too few photos both to calibrate and to check; give about 200"
            )
        self.calibration = spread(photos, count)
        log.info("Measuring the original")
        pipeline = _loaded(network, "cpu")
        if dataset:
            samples = spread(dataset.samples, MAX_CHECKED_PHOTOS)
            self.checked = Dataset(dataset.labels, samples)
        else:
            others = [photo for photo in photos if photo not in self.calibration]
            self.checked = measuring.labelled_by(pipeline, spread(others, MAX_CHECKED_PHOTOS))
        measure = measuring.mean_ap if dataset else measuring.weighted_ap
        self._accuracy = partial(measure, dataset=self.checked)
        self._time = partial(
            measuring.milliseconds, photos=[each.path for each in self.checked.samples]
        )
        # The first is the original.
        self.trials = [Trial(network, "cpu", 0, self._time(pipeline), self._accuracy(pipeline), 0)]

    @property
    def best(self) -> Trial:
        allowed = (each for each in self.trials if each.loss <= self._max_loss)
        return min(allowed, key=lambda each: each.milliseconds)

    def run(self) -> Iterator[Trial]:
        """Yield each trial as it ends."""
        yield self.trials[0]
        devices: list[Device] = ["openvino", "cpu"] if openvino.is_installed() else ["cpu"]
        for device in devices:
            sizes = self._promising(self._original.card)
            yield from self._unless_it_fails(self._shrink(self._original, sizes, device), device)
        if self._original.card.precision != "int8":
            yield from self._unless_it_fails(self._try_int8(devices), "int8")

    def lower_thresholds(self) -> dict[float, float]:
        """For usual thresholds, the one at which the best form gives as many boxes, if lower."""
        if self.best is self.trials[0]:
            return {}
        log.info("Comparing the best form's scores with the original's")
        before, after = (
            measuring.scores(_loaded(each.network, each.device), self.checked)
            for each in (self.trials[0], self.best)
        )
        counts = {each: min(int((before >= each).sum()), len(after)) for each in THRESHOLDS}
        equals = {old: float(after[count - 1]) for old, count in counts.items() if count}
        return {old: new for old, new in equals.items() if old - new >= MIN_FALL_OF_SCORES}

    def write(self, out: Path) -> None:
        """Write the best form."""
        network = self.best.network
        with replacing(out) as draft:
            draft.write_bytes(with_card(graphs.read(network.source), network.card))

    def _try_int8(self, devices: Sequence[Device]) -> Iterator[Trial]:
        log.info("Calibrating int8 on %d photos", len(self.calibration))
        quantiser = Quantiser(self._original, self.calibration)
        for device in devices:
            form = quantiser.for_openvino if device == "openvino" else quantiser.for_onnx_runtime
            yield from self._unless_it_fails(
                self._spare_layers(form, quantiser.card, device), device
            )

    def _spare_layers(
        self, form: Callable[[float], onnx.ModelProto], card: Card, device: Device
    ) -> Iterator[Trial]:
        """Leave more and more layers in float, for as long as that could give a better form."""
        sizes = self._promising(card)
        for share in SHARES_IN_FLOAT:
            network = replace(self._original, source=form(share).SerializeToString())
            last = None
            for last in self._shrink(network, sizes, device, share):
                yield last
            if not last or last.loss <= self._max_loss:
                return
            # More float is slower, so it can only win from the size that has just failed.
            sizes = sizes[sizes.index(last.network.card) :]

    def _shrink(
        self, network: Network, sizes: Sequence[Card], device: Device, share: float = 0
    ) -> Iterator[Trial]:
        """Try smaller and smaller sizes, until one loses too much."""
        for card in sizes:
            sized = replace(network, card=card)
            if (sized, device) == (self._original, "cpu"):
                continue
            pipeline = _loaded(sized, device)
            if (milliseconds := self._time(pipeline)) >= self.best.milliseconds:
                log.info("Passing over a slower form, at %d×%d", card.width, card.height)
                continue
            accuracy = self._accuracy(pipeline)
            loss = self.trials[0].accuracy - accuracy
            self.trials.append(Trial(sized, device, share, milliseconds, accuracy, loss))
            yield self.trials[-1]
            if loss > self._max_loss:
                return

    def _promising(self, card: Card) -> list[Card]:
        """The sizes above any that has lost too much even in the original's precision."""
        failed = [
            each.network.card.width
            for each in self.trials
            if each.loss > self._max_loss and each.network.source is self._original.source
        ]
        first, *smaller = _sizes(card)
        return [first, *(each for each in smaller if each.width > max(failed, default=0))]

    @staticmethod
    def _unless_it_fails(trials: Iterator[Trial], kind: str) -> Iterator[Trial]:
        try:
            yield from trials
        except (DeviceError, ModelError) as error:
            log.warning("Leaving out the rest of these forms (%s): %s", kind, error)


def _sizes(card: Card) -> Iterator[Card]:
    yield card
    if step := card.size_step:
        steps = max(card.width, card.height) // step
        for count in range(steps, 0, -max(1, steps // 10))[1:]:
            if count >= MIN_SHARE_OF_SIZE * steps:
                yield card.at_size(count * step)


def _loaded(network: Network, device: Device) -> Pipeline:
    """As `serve` would run it on that device."""
    card, backend, _ = runtimes.on_cpu(network, Placement(device))
    return Pipeline(card, backend)
