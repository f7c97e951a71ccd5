"""How to ask a lookonce server, and how to read its answers."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

import httpx
import numpy as np
import simplejpeg
from PIL import Image
from pydantic import BaseModel, Field, ValidationError
from websockets import InvalidStatus, WebSocketException

from lookonce_models.api.images import ImageLike, file_bytes
from lookonce_models.api.queries import Query, StreamQuery
from lookonce_models.api.results import StreamResult
from lookonce_models.api.statuses import STATUSES
from lookonce_models.card import Card
from lookonce_models.errors import LookonceError, OptionError, UnavailableError

BUSY = (429, 502, 503, 504)
ERRORS = {status: error for error, status in STATUSES.items()} | dict.fromkeys(
    BUSY, UnavailableError
)
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0

Reply = TypeVar("Reply", bound=BaseModel)


class Cards(BaseModel):
    models: list[Card] = Field(min_length=1)


def encode(image: ImageLike) -> bytes:
    """The bytes to send: a file as it is, or pixels as a JPEG that keeps the detections."""
    if not isinstance(image, np.ndarray | Image.Image):
        return file_bytes(image)
    from lookonce_models.imaging.sources import open_any  # Only pixels need OpenCV.

    data: bytes = simplejpeg.encode_jpeg(
        open_any(image).decode().pixels, 95, colorsubsampling="444"
    )
    return data


def key_header(api_key: str | None) -> dict[str, str]:
    """As text with one character for each byte, which is how WebSocket headers are given."""
    if not (key := (api_key or "").strip()):
        return {}
    if not key.isprintable():
        raise OptionError("the API key holds a line break or another control character")
    return {"Authorization": f"Bearer {key}".encode().decode("latin-1")}


def parameters(query: Query) -> httpx.QueryParams:
    """A query string of the options that are set."""
    values = query.model_dump(exclude_unset=True).items()
    return httpx.QueryParams(
        {name: json.dumps(value) if isinstance(value, dict) else value for name, value in values}
    )


def stream_url(base: httpx.URL, query: StreamQuery) -> str:
    return str(base.join("stream").copy_with(params=parameters(query))).replace("http", "ws", 1)


def seconds_until_retry(response: httpx.Response, retried: int) -> float | None:
    """The wait that a busy server asks for, or a growing one. None means the response is final."""
    if response.status_code not in BUSY:
        return None
    after = response.headers.get("retry-after", "")
    seconds: float = FIRST_WAIT * 2**retried
    with suppress(ValueError, OverflowError):
        seconds = int(after) if after.isdecimal() else _until(parsedate_to_datetime(after))
    # Clients that were refused together should not return together.
    return min(seconds, LONGEST_WAIT) * random.uniform(1, 1.25)


def read_reply(kind: type[Reply], response: httpx.Response) -> Reply:
    """The body of a successful response. Any other raises its error."""
    if not response.is_success:
        raise _error(response.status_code, response.content)
    return _parsed(kind, response.content)


def stream_result(message: str | bytes) -> StreamResult:
    with suppress(ValueError, LookupError, TypeError):
        if "detail" in (reply := json.loads(message)):
            raise ERRORS[reply["status"]](reply["detail"])
    return _parsed(StreamResult, message)


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    """Turn connection errors and refused handshakes into lookonce's errors."""
    try:
        yield
    except InvalidStatus as error:
        raise _error(error.response.status_code, bytes(error.response.body)) from None
    # A client that was closed raises the last.
    except (httpx.HTTPError, WebSocketException, OSError, ValueError, RuntimeError) as error:
        cause = str(error) or type(error).__name__
        raise UnavailableError(f"no answer from {url.netloc.decode()}: {cause}") from error


def _until(moment: datetime) -> float:
    return max(0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time())


def _parsed(kind: type[Reply], body: str | bytes) -> Reply:
    try:
        return kind.model_validate_json(body)
    except ValidationError:
        raise LookonceError(f"the answer is not a lookonce server's: {body[:100]!r}") from None


def _error(status: int, body: bytes) -> Exception:
    try:
        detail = json.loads(body)["detail"]
    except (ValueError, LookupError, TypeError):  # A proxy answered.
        detail = f"the server answered {status}: {body[:200].decode(errors='replace')}"
    return ERRORS.get(status, LookonceError)(detail)
