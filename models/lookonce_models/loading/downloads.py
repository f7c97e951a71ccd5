"""Models that go by a name, and are downloaded once. Only an operator's settings reach here."""

import logging
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from lookonce_models.errors import ModelError, UnknownModelError
from lookonce_models.labels import COCO
from lookonce_models.utils.files import cache_folder

YOLOX_RELEASE = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
SHA256_BY_NAME = {
    "yolox-nano": "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    "yolox-tiny": "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
    "yolox-s": "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
}
ON_HUB = re.compile(r"hf:(?P<repository>[^/@]+/[^/@]+)/(?P<file>[^@]+\.onnx)(@(?P<revision>.+))?")
SECONDS_TO_ANSWER = 30

log = logging.getLogger("lookonce")


@dataclass(frozen=True)
class Download:
    """A model's file in the cache, and what the file itself may not say."""

    path: Path
    name: str
    family: str | None = None
    labels: tuple[str, ...] | None = None


def download(source: str | Path) -> Download | None:
    """Fetch the model unless it is in the cache. A source that names no download gives None."""
    if not isinstance(source, str) or Path(source).is_file():
        return None
    if source in SHA256_BY_NAME:
        return Download(_from_makers(source), source, "yolox", COCO)
    if not source.startswith("hf:"):
        return None
    if not (parts := ON_HUB.fullmatch(source)):
        raise UnknownModelError(
            f"no model {source}; expected hf:OWNER/REPO/FILE.onnx. "
            "For a repository without an ONNX file, use `lookonce export`"
        )
    path = _from_hub(parts["repository"], parts["file"], parts["revision"])
    return Download(path, parts["repository"].split("/")[1] if path.stem == "model" else path.stem)


def _from_makers(name: str) -> Path:
    import pooch  # Few starts need it, and it is slow to import.

    path = cache_folder("models") / f"{name.replace('-', '_')}.onnx"
    url = f"{YOLOX_RELEASE}/{path.name}"
    if not path.exists():
        log.info("Downloading %s to %s", url, path)
    pooch.get_logger().setLevel(logging.WARNING)
    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=SECONDS_TO_ANSWER)

    def fetch_anew(url: str, draft: str, _: object) -> None:
        Path(draft).unlink()  # pooch made it for its owner alone, and a new file follows the umask.
        fetch(url, draft, None)

    try:
        pooch.retrieve(url, SHA256_BY_NAME[name], path.name, path.parent, downloader=fetch_anew)
    except PermissionError as error:
        raise ModelError(
            f"cannot use {path}: {error.strerror}; give this user access to it, "
            "or set XDG_CACHE_HOME to a writable folder"
        ) from None
    except OSError as error:
        state = "is not the makers' file, and cannot be replaced" if path.exists() else "is missing"
        raise ModelError(
            f"{name} {state}: the download failed ({type(error).__name__}). "
            f"Fetch {url} some other way, and save it as {path}"
        ) from None
    except ValueError:
        raise ModelError(f"{url} did not give the expected file: its SHA-256 differs") from None
    return path


def _from_hub(repository: str, file: str, revision: str | None) -> Path:
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading %s from %s", file, repository)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # It lets its HTTP client's errors through.
        url = (
            f"{huggingface_hub.constants.ENDPOINT}/{repository}/resolve/{revision or 'main'}/{file}"
        )
        raise ModelError(
            f"cannot download {url} ({type(error).__name__}). Check the name, and HF_TOKEN for a "
            "private one; or fetch it some other way, and give its path as the model"
        ) from None
