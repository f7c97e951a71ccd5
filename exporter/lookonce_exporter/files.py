"""Write files so that a reader, or a crash, never takes a part of one for the whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from lookonce_models.card import Card
from lookonce_models.loading import checksum
from lookonce_models.utils import files


def with_card(model: onnx.ModelProto, card: Card) -> bytes:
    """The model's bytes, with this card. Its other metadata stays: it may hold a licence."""
    kept = {each.key: each.value for each in model.metadata_props}
    onnx.helper.set_model_props(model, kept | card.metadata)
    return with_checksum(model)


def with_checksum(model: onnx.ModelProto) -> bytes:
    """The model's bytes, with their checksum.

    Protobuf merges messages that follow one another, so the checksum can come last.
    """
    for stale in [each for each in model.metadata_props if each.key == checksum.KEY]:
        model.metadata_props.remove(stale)
    ending = onnx.ModelProto()
    ending.metadata_props.add(key=checksum.KEY, value="0" * checksum.LENGTH)
    data: bytes = model.SerializeToString() + ending.SerializeToString()
    return data[: -checksum.LENGTH] + checksum.of_onnx(data).encode()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `files.replacing`, and safe from a power cut too."""
    with files.replacing(path) as draft:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
