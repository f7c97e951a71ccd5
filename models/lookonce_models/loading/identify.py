"""Find out what an ONNX file is: from its card or, if another tool made it, from its shapes."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from lookonce_models.backends.sessions import plain_session
from lookonce_models.card import METADATA_KEY, Card, Family
from lookonce_models.errors import ModelError, OptionError
from lookonce_models.labels import relabelled
from lookonce_models.loading import checksum
from lookonce_models.loading.foreign import HEAD_OF, foreign_card

# What tools call a class whose name they were never told.
PLACEHOLDER = re.compile(r"(class)?\d+")

log = logging.getLogger("lookonce")


@dataclass(frozen=True)
class Hints:
    """What the user says of a model. What the file says of itself outranks it."""

    size: int | None = None
    family: Family | None = None
    labels: tuple[str, ...] | None = None


NO_HINTS = Hints()


def identify(path: Path, hints: Hints = NO_HINTS) -> Card:
    session = plain_session(path)
    try:
        metadata = session.get_modelmeta().custom_metadata_map
    except UnicodeDecodeError:
        raise ModelError(f"{path} is corrupt: its metadata is not text") from None
    if METADATA_KEY in metadata:
        card = Card.from_metadata(metadata, path)
        checksum.verify(path, metadata, lambda: checksum.of_onnx(path.read_bytes()))
    elif hints.family not in (None, *HEAD_OF):
        raise OptionError(f"family must be one of {', '.join(HEAD_OF)}; got {hints.family!r}")
    else:
        try:
            card = foreign_card(path.stem, session, hints.family, hints.labels)
        except ModelError as error:
            raise ModelError(f"{path} {error}") from None
    return _named(card, hints.labels).at_size(hints.size)


def _named(card: Card, labels: tuple[str, ...] | None) -> Card:
    """Numbers are no names, so the user's labels outrank them."""
    if not all(map(PLACEHOLDER.fullmatch, card.labels)):
        return card
    try:
        return relabelled(card, labels)
    except OptionError as error:  # The labels may be meant for another model.
        log.warning("Keeping the model's numbered classes: %s", error)
        return card
