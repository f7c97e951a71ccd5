"""Download a repository's weights and settings, and nothing that could run."""

import re
from pathlib import Path

from huggingface_hub import snapshot_download

from lookonce_models.errors import ModelError, OptionError

PREFIX = "hf:"
SOURCE = re.compile(rf"{PREFIX}([\w.-]+/[\w.-]+)(?:@(.+))?")
FILES = CONFIG, PREPROCESSOR, WEIGHTS = (
    "config.json",
    "preprocessor_config.json",
    "model.safetensors",
)


def download(source: str) -> tuple[str, Path]:
    """The repository's name without its owner, and its folder in the Hugging Face cache."""
    match = SOURCE.fullmatch(source)
    if not match:
        raise OptionError(f"expected {PREFIX}OWNER/REPO, with an optional @REVISION; got {source}")
    repository, revision = match.groups()
    try:
        folder = Path(snapshot_download(repository, revision=revision, allow_patterns=[*FILES]))
    except Exception as error:  # The hub's errors and its HTTP client's share no closer base class.
        raise ModelError(f"cannot get {source} from huggingface.co: {error}") from None
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ModelError(
            f"{source} has no {' or '.join(missing)}; "
            "expected a transformers model with safetensors weights"
        )
    return repository.partition("/")[2], folder
