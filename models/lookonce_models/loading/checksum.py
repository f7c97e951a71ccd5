"""The checksum in every file that lookonce writes."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

from lookonce_models.errors import ModelError

# The metadata key of a SHA-256, in hexadecimal.
KEY, LENGTH = "lookonce_sha256", 64


def verify(path: Path, metadata: Mapping[str, str], digest: Callable[[], str]) -> None:
    """Raise if the file does not match its checksum.

    Other tools' files, and those of format 1, have no checksum.
    """
    if KEY in metadata and metadata[KEY] != digest():
        raise ModelError(
            f"{path} is damaged: it does not match its checksum. Copy or export it again; "
            f"if you edited it on purpose, delete its metadata key '{KEY}'"
        )


def of_onnx(data: bytes) -> str:
    """The checksum of an ONNX file: it covers all but itself, the last bytes."""
    return hashlib.sha256(memoryview(data)[:-LENGTH]).hexdigest()
