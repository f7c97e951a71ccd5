"""Images to calibrate int8 on, and to check an export with."""

from collections.abc import Sequence
from pathlib import Path

from lookonce_models.card import Card
from lookonce_models.errors import DatasetError, LookonceError
from lookonce_models.families import family_of
from lookonce_models.imaging.decoding import decode
from lookonce_models.utils.arrays import Tensors

IMAGES = 64


def inputs_from(photos: Sequence[Path], card: Card) -> list[Tensors]:
    """Network inputs from photos spread evenly over the list."""
    inputs = []
    for photo in photos[:: max(1, len(photos) // IMAGES)][:IMAGES]:
        try:
            image = decode(photo.read_bytes(), card.detail)
            inputs += [each.tensors for each in family_of(card).feed(image, card)]
        except (LookonceError, OSError) as error:
            raise DatasetError(f"{photo}: {error}") from None
    return inputs
