"""Prove on made-up images that a graph and a backend work together."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.linalg import norm

from lookonce_models.backends.backend import Backend, Placement, Source
from lookonce_models.backends.towers import Tower, WithTowers
from lookonce_models.card import Card
from lookonce_models.errors import DeviceError, ModelError
from lookonce_models.families import family_of
from lookonce_models.families.family import are_fractions
from lookonce_models.loading.probes import candidates, probes
from lookonce_models.pipeline import check_scores
from lookonce_models.postprocess.boxes import corner
from lookonce_models.utils.arrays import Tensor, Tensors

# A row of a batch may stray by this share of the way to another input's answer.
ROW_SLACK = 0.2

Build = Callable[[Source, Card, Placement], Backend]

log = logging.getLogger("lookonce")


@dataclass(frozen=True)
class Network:
    """A graph to run, with its card, and the file that it came from."""

    path: Path
    source: Source
    card: Card
    # By output, the last layers that have been taken out of the graph.
    towers: Mapping[str, Tower] = field(default_factory=dict)

    def on(self, build: Build, placement: Placement) -> Backend:
        backend = build(self.source, self.card, placement)
        return WithTowers(backend, self.towers) if self.towers else backend

    def changed(self, **fields: object) -> Self:
        """The same graph, with these fields on its card."""
        return replace(self, card=self.card.model_copy(update=fields))


def proven(build: Build, network: Network, placement: Placement) -> tuple[Card, Backend]:
    """A warm backend, and the card, whose batch is fixed at 1 if larger ones prove wrong."""
    card = network.card
    backend = network.on(build, placement)
    inputs = probes(card)[: 1 if card.strides else None]  # A rewritten graph has had them all.
    with naming(network.path):
        answers = [backend.run([each], alone=True)[0] for each in inputs]
        for outputs in answers:
            _check_outputs(outputs, card)
        backend.warm(inputs[0])
        # Our exports and rewrites had their batches checked, and a GPU's rounding must not
        # overrule that.
        is_known = card.strides or (card.input_type == "uint8" and not backend.shares_cores)
        is_free = not card.fixed_batch and backend.max_batch > 1
        if is_known or not is_free or _answers_each_row(backend, inputs, answers):
            padding = {"trims_padding": backend.has_free_shape, "fast_shapes": backend.fast_shapes}
            return network.changed(**padding).card, backend
    del backend  # On a GPU, the next one needs its memory.
    log.info("%s takes one image at a time: its batches could not be proved right", network.path)
    return proven(build, network.changed(fixed_batch=1), placement)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except DeviceError:
        raise
    except ModelError as error:
        raise ModelError(f"{path} {error}") from None
    except Exception as error:  # ORT's errors share no closer base class.
        raise ModelError(f"{path} does not run: {error}") from None


def _check_outputs(outputs: Tensors, card: Card) -> None:
    """Raise if they would be misread. The message follows the file's name."""
    family = family_of(card)
    if family.count_classes(outputs, card) not in (None, len(card.labels)):
        shapes = ", ".join(str(list(each.shape)) for each in outputs.values())
        raise ModelError(
            f"returns {shapes}, which is not what a {card.head} model "
            f"of {len(card.labels)} classes returns at {card.width}×{card.height}"
        )
    if not all(np.isfinite(each).all() for each in outputs.values()):
        raise ModelError("returns values that are not finite")
    found = candidates(outputs, card)
    check_scores(found)
    pixels = np.abs(found.xyxy * corner(card.width, card.height))
    if card.grid is None and are_fractions(pixels):  # A YOLOv1's are meant as fractions.
        raise ModelError("returns boxes in fractions of the image; expected pixels")


def _answers_each_row(backend: Backend, inputs: list[Tensors], answers: list[Tensors]) -> bool:
    """Whether each row of the largest batch gets the answer that its input got alone."""
    # Sorted, because rounding may reorder a list of the best boxes.
    alone = np.sort([_flat(answer) for answer in answers])
    if not alone.any(axis=1).all():
        return False  # A row that was never filled would look the same.
    order = [row % len(inputs) for row in range(backend.max_batch)]
    try:
        batch = backend.run([inputs[index] for index in order])
        distances = [norm(alone - np.sort(_flat(row)), axis=1) for row in batch]
    except Exception:  # ORT's errors share no closer base class.
        return False
    return all(
        each[index] <= ROW_SLACK * np.delete(each, index).min()
        for index, each in zip(order, distances, strict=True)
    )


def _flat(outputs: Tensors) -> Tensor:
    return np.concatenate([tensor.ravel() for tensor in outputs.values()])
