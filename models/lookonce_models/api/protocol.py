"""How to ask a lookonce server, and how to read its answers."""

import json
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx
import numpy as np
import simplejpeg
from PIL import Image
from websockets import InvalidStatus, WebSocketException

from lookonce_models.api.images import ImageLike, file_bytes
from lookonce_models.api.queries import Query, StreamQuery
from lookonce_models.api.results import StreamResult
from lookonce_models.api.statuses import STATUSES
from lookonce_models.errors import LookonceError, OptionError, UnavailableError

ERRORS = {status: error for error, status in STATUSES.items()}
LONGEST_WAIT = 60.0


def encode(image: ImageLike) -> bytes:
    """The bytes to send: a file as it is, or pixels as a JPEG that keeps the detections."""
    if not isinstance(image, np.ndarray | Image.Image):
        return file_bytes(image)
    from lookonce_models.imaging.sources import open_any  # Only pixels need OpenCV.

    data: bytes = simplejpeg.encode_jpeg(
        open_any(image).decode().pixels, 95, colorsubsampling="444"
    )
    return data


def parameters(options: Mapping[str, object], kind: type[Query] = Query) -> httpx.QueryParams:
    """Validate the options, and make a query string of those that are set."""
    values = kind.parse(options).model_dump(exclude_unset=True).items()
    return httpx.QueryParams(
        {name: json.dumps(value) if isinstance(value, dict) else value for name, value in values}
    )


def stream_url(base: httpx.URL, frames: object, options: Mapping[str, object]) -> str:
    if isinstance(frames, str | bytes):
        raise OptionError("expected an iterable of images; for a video, use `Detector.stream`")
    url = base.join("stream").copy_with(params=parameters(options, StreamQuery))
    return str(url).replace("http", "ws", 1)


def seconds_until_retry(response: httpx.Response) -> float | None:
    """The wait that a busy server asks for, or None if the response is final."""
    after = response.headers.get("retry-after", "")
    if response.status_code not in (429, 503) or not after.isdecimal():
        return None
    # Clients that were refused together should not return together.
    return min(int(after), LONGEST_WAIT) * random.uniform(1, 1.25)


def checked(response: httpx.Response) -> bytes:
    """The body of a successful response. Any other raises its error."""
    if not response.is_success:
        raise _error(response.status_code, response.content)
    return response.content


def stream_result(message: str | bytes) -> StreamResult:
    reply = json.loads(message)
    if "detail" in reply:
        raise ERRORS[reply["status"]](reply["detail"])
    return StreamResult.model_validate(reply)


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    """Turn connection errors and refused handshakes into lookonce's errors."""
    try:
        yield
    except InvalidStatus as error:
        raise _error(error.response.status_code, bytes(error.response.body)) from None
    except (httpx.TransportError, WebSocketException, OSError) as error:
        cause = str(error) or type(error).__name__
        raise UnavailableError(f"no answer from {url.netloc.decode()}: {cause}") from error


def _error(status: int, body: bytes) -> Exception:
    try:
        detail = json.loads(body)["detail"]
    except (ValueError, LookupError, TypeError):  # A proxy answered.
        detail = f"the server answered {status}: {body[:200].decode(errors='replace')}"
    return ERRORS.get(status, LookonceError)(detail)
