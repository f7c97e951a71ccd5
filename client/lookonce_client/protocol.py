"""How to ask a lookonce server, and how to read its answers."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from io import BytesIO
from typing import TypeVar

import httpx
import numpy as np
import simplejpeg
from PIL import Image
from PIL.ExifTags import Base as Tag
from pydantic import BaseModel, Field, ValidationError
from websockets import InvalidStatus, WebSocketException

from lookonce_client.errors import STATUSES, LookonceError, OptionError, UnavailableError
from lookonce_client.flattening import opaque_pixels
from lookonce_client.images import (
    ImageLike,
    array_size,
    as_pillow,
    file_bytes,
    reading,
    unread_file,
)
from lookonce_client.options import Query, StreamQuery
from lookonce_client.results import StreamResult

BUSY = (429, 502, 503, 504)
ERRORS = {status: error for error, status in STATUSES.items()} | dict.fromkeys(
    BUSY, UnavailableError
)
FIRST_WAIT, MAX_WAIT = 0.5, 60.0
QUALITY = 95

Reply = TypeVar("Reply", bound=BaseModel)


class Card(BaseModel, extra="allow"):
    """What a server says of a model. Its other fields are attributes too."""

    name: str
    labels: tuple[str, ...]


class Cards(BaseModel):
    """What a client reads of `GET /models`."""

    models: list[Card] = Field(min_length=1)


def encode(image: ImageLike) -> bytes:
    """The bytes to send: a file as it is, or pixels in a form that keeps the detections."""
    if not isinstance(image, np.ndarray | Image.Image):
        return file_bytes(image)
    with reading():
        if isinstance(image, Image.Image) or image.shape[2:] != (3,):
            return _as_file(as_pillow(image))
        array_size(image)
        # Reversing `bgr[..., ::-1]` again saves a slow copy.
        pixels, order = (image[..., ::-1], "BGR") if image.strides[2] == -1 else (image, "RGB")
        data: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), QUALITY, order, "444")
        return data


def _as_file(image: Image.Image) -> bytes:
    """The rotation and the colour profile go along, for the server to apply."""
    if data := unread_file(image):
        return data
    # Other tags might not fit into a JPEG.
    (exif := Image.Exif())[Tag.Orientation] = image.getexif().get(Tag.Orientation, 1)
    metadata = {"exif": exif, "icc_profile": image.info.get("icc_profile")}
    if image.mode not in ("RGB", "CMYK") or image.has_transparency_data:
        image = Image.fromarray(opaque_pixels(image))
    image.save(file := BytesIO(), "JPEG", quality=QUALITY, subsampling=0, **metadata)
    return file.getvalue()


def key_header(api_key: str | None) -> dict[str, str]:
    """As text with one character for each byte, which is how WebSocket headers are given."""
    if not (key := (api_key or "").strip()):
        return {}
    if not key.isprintable():
        raise OptionError("the API key holds a line break or another control character")
    return {"Authorization": f"Bearer {key}".encode().decode("latin-1")}


def parameters(query: Query) -> httpx.QueryParams:
    """A query string of the options that are set."""
    values = query.model_dump(exclude_unset=True, exclude_none=True).items()
    nested = ("class_confidence", "zones", "lines", "ignore")
    # An older server refuses the name of a newer option, even if it is empty.
    given = {name: value for name, value in values if value != {}}
    return httpx.QueryParams(
        {name: json.dumps(value) if name in nested else value for name, value in given.items()}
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
    return min(seconds, MAX_WAIT) * random.uniform(1, 1.25)


def read_reply(kind: type[Reply], response: httpx.Response) -> Reply:
    """The body of a successful response. Any other raises its error."""
    if not response.is_success:
        raise _error(response.status_code, response.content)
    return _parsed(kind, response.content)


def stream_result(message: str | bytes) -> StreamResult:
    try:
        return _parsed(StreamResult, message)
    except LookonceError:
        with suppress(ValueError, LookupError, TypeError):
            reply = json.loads(message)
            raise ERRORS[reply["status"]](reply["detail"]) from None
        raise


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
