"""Find the image file in a request body: raw, in a multipart form, or in JSON."""

import asyncio
import io
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import pybase64
from pydantic import ValidationError
from python_multipart import FormParser
from python_multipart.multipart import Field, File, parse_options_header

from lookonce_models.errors import ImageError, explain
from lookonce_server.schemas import EncodedImage

JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,64}(?=\{)")
DATA_URL_START = re.compile(rb"\s{0,64}data:[^,]{0,256},")
URL_SAFE = bytes.maketrans(b"-_", b"+/")
FORM_TYPES = (b"multipart/form-data", b"application/x-www-form-urlencoded")
MOST_PARTS = 32
# A smaller body is unpacked sooner than a thread could be handed it.
LARGE_BODY = 2**19

Unpacked = TypeVar("Unpacked")


@dataclass
class Form:
    files: list[bytes] = field(default_factory=list)
    fields: dict[str, bytes] = field(default_factory=dict)

    def image(self) -> bytes:
        if len(self.files) > 1:
            raise ImageError(f"the form has {len(self.files)} files; send one image a request")
        # Some clients give an upload no file name, which makes it a field.
        for data in (*self.files, self.fields.get("image"), self.fields.get("file")):
            if data is not None:
                return data
        raise ImageError("the form has no file")


async def off_loop_if_large(
    unpack: Callable[[bytes, str], Unpacked], body: bytes, header: str
) -> Unpacked:
    """For protocols whose settings come inside the body, which is then unpacked before queueing."""
    if len(body) > LARGE_BODY:
        return await asyncio.to_thread(unpack, body, header)
    return unpack(body, header)


def image_in(body: bytes, content_type: str) -> bytes:
    """The body's own first bytes decide, because clients label raw images as anything."""
    if start := JSON_START.match(body):
        return _from_json(body[start.end() :])
    if content_type[:10].lower() == "multipart/" and body[:8].lstrip().startswith(b"--"):
        return parse_form(body, content_type).image()
    return body


def parse_form(body: bytes, content_type: str) -> Form:
    """Parse in memory: the server writes no image to disk."""
    form, parts = Form(), 0

    def keep(part: Field | File) -> None:
        nonlocal parts
        if (parts := parts + 1) > MOST_PARTS:
            raise ImageError(f"the form has more than {MOST_PARTS} parts")
        if isinstance(part, Field):
            form.fields[(part.field_name or b"").decode("latin-1")] = part.value or b""
        elif isinstance(part.file_object, io.BytesIO):
            form.files.append(part.file_object.getvalue())

    kind, parameters = parse_options_header(content_type)
    if (kind := kind.lower()) not in FORM_TYPES:
        raise ImageError("expected a multipart form, with the image as a file")
    boundary = parameters.get(b"boundary")
    config = {"MAX_MEMORY_FILE_SIZE": len(body)}
    try:
        parser = FormParser(kind.decode(), keep, keep, boundary=boundary, config=config)
        parser.write(body)
        parser.finalize()
    except ValueError as error:
        raise ImageError(f"the body is not a valid form: {error}") from None
    return form


def _from_json(body: bytes) -> bytes:
    try:
        text = EncodedImage.model_validate_json(body).image
    except ValidationError as error:
        raise ImageError(f'expected JSON as {{"image": "<base64>"}}: {explain(error)}') from None
    return from_base64(text)


def from_base64(text: bytes) -> bytes:
    """Takes what encoders write: line breaks, either alphabet, no padding, or a data URL."""
    if prefix := DATA_URL_START.match(text):
        text = text[prefix.end() :]
    with suppress(ValueError):  # Most text needs no cleaning, which takes longer than decoding.
        return pybase64.b64decode(text, validate=True)
    text = text.translate(URL_SAFE, delete=b" \t\r\n")
    try:
        return pybase64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise ImageError(
            "the image is not base64 or a data URL; no URL or path is opened"
        ) from None
