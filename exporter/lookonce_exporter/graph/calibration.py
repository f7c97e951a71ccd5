"""Images to calibrate int8 on, and to check an export with."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import onnx
from onnxruntime import InferenceSession, SessionOptions

from lookonce_models.backends.backend import usable_cores
from lookonce_models.backends.sessions import CPU
from lookonce_models.card import Card
from lookonce_models.errors import DatasetError, LookonceError
from lookonce_models.families import family_of
from lookonce_models.imaging.decoding import decode
from lookonce_models.utils.arrays import Tensors

IMAGES = 64

Item = TypeVar("Item")


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """Up to `count` items, from all over the list."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def inputs_from(photos: Sequence[Path], card: Card) -> list[Tensors]:
    """Network inputs from photos spread evenly over the list."""
    inputs = []
    for photo in spread(photos, IMAGES):
        try:
            image = decode(photo.read_bytes(), card.detail)
            inputs += [each.tensors for each in family_of(card).feed(image, card)]
        except (LookonceError, OSError) as error:
            raise DatasetError(f"{photo}: {error}") from None
    return inputs


def observe(
    model: onnx.ModelProto, names: Collection[str], feeds: Iterable[Tensors]
) -> Iterator[Tensors]:
    """The values of these inner tensors, for each feed."""
    opened, names = copy.deepcopy(model), sorted(names)
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = SessionOptions()
    options.intra_op_num_threads = usable_cores()
    session = InferenceSession(opened.SerializeToString(), options, [CPU])
    for feed in feeds if names else ():
        yield dict(zip(names, session.run(names, feed), strict=True))
