"""Find out what an ONNX file is: from its card or, if another tool made it, from its shapes."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from onnxruntime import InferenceSession

from lookonce_models.backends.sessions import plain_session
from lookonce_models.card import METADATA_KEY, Card
from lookonce_models.errors import ModelError, OptionError
from lookonce_models.families import all_families
from lookonce_models.labels import relabelled
from lookonce_models.loading import checksum
from lookonce_models.loading.third_party import third_party_card

# What tools call a class whose name they were never told.
PLACEHOLDER = re.compile(r"(class)?\d+")

log = logging.getLogger("lookonce")


@dataclass(frozen=True)
class Hints:
    """What the user says of a model. What the file says of itself outranks it."""

    size: int | None = None
    family: str | None = None
    labels: tuple[str, ...] | None = None
    # Those of the above that were given for several models at once, and need not fit this one.
    shared: Collection[str] = ()


NO_HINTS = Hints()


def identify(path: Path, hints: Hints = NO_HINTS) -> Card:
    """The file's card, at the size that `hints` asks for."""
    known = dict.fromkeys(hint for family in all_families().values() for hint in family.hints)
    if hints.family not in (None, *known):
        raise OptionError(f"family must be one of {', '.join(known)}; got {hints.family!r}")
    session = plain_session(path)
    try:
        metadata = session.get_modelmeta().custom_metadata_map
    except UnicodeDecodeError:
        raise ModelError(f"{path} is corrupt: its metadata is not text") from None
    if METADATA_KEY in metadata:
        card = Card.from_metadata(metadata, path)
        checksum.verify(path, metadata, lambda: checksum.of_onnx(path.read_bytes()))
        if "outputs" not in card.model_fields_set:
            card = _with_tensor_names(card, session)
    else:
        try:
            card = third_party_card(path.stem, session, hints.family, hints.labels)
        except ModelError as error:
            raise ModelError(f"{path} {error}") from None
    # Numbers are no names, so the user's labels outrank them.
    if all(map(PLACEHOLDER.fullmatch, card.labels)):
        with _unless_shared("labels", hints):
            card = relabelled(card, hints.labels)
    with _unless_shared("size", hints if card.size_step is None else NO_HINTS):
        card = card.at_size(hints.size)
    return card  # noqa: RET504 (the block above may be left by an error that it swallows)


def _with_tensor_names(card: Card, session: InferenceSession) -> Card:
    """Format 1 named none. Its int8 form of a YOLOv9 has the main branch last."""
    [images], outputs = session.get_inputs(), session.get_outputs()
    *_, main = (each for each in outputs if len(each.shape) == len(outputs[0].shape))
    return card.model_copy(update={"inputs": (images.name,), "outputs": (main.name,)})


@contextmanager
def _unless_shared(hint: str, hints: Hints) -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        if hint not in hints.shared:
            raise
        log.warning("Leaving out --%s for one model: %s", hint, error)
