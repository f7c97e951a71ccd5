"""Read a request: its image, from a raw, multipart or JSON body, and its options."""

import asyncio
import io
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Concatenate, ParamSpec, TypeVar

import pybase64
from pydantic import ValidationError
from pydantic_core import from_json
from python_multipart import FormParser
from python_multipart.multipart import Field, File, parse_options_header
from starlette.datastructures import QueryParams

from lookonce_client.options import Query
from lookonce_models.errors import ImageError, OptionError, explain
from lookonce_server.http.schemas import EncodedImage

JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,64}(?=\{)")
DATA_URL_START = re.compile(rb"\s{0,64}data:[^,]{0,256},")
URL_SAFE = bytes.maketrans(b"-_", b"+/")
FORM_TYPES = (b"multipart/form-data", b"application/x-www-form-urlencoded")
MAX_BODY_FIELDS = 32
IMAGE_FIELDS = ("image", "file")
GROUPS = ("options", "parameters", "params", "settings", "config")
# A smaller body is unpacked sooner than a thread could be handed it.
LARGE_BODY = 2**19

Fields = Sequence[tuple[str, object]]
QueryType = TypeVar("QueryType", bound=Query)
Parsed = TypeVar("Parsed")
Rest = ParamSpec("Rest")


def parse_query(kind: type[QueryType], query_string: bytes, fields: Fields = ()) -> QueryType:
    """The options in a URL's query and in a body's fields.

    A body may carry fields of its sender's own, so only those that resemble an option count.
    """
    pairs: Fields = [
        *(pair for pair in QueryParams(query_string).multi_items() if pair[0] != "api_key"),
        *(pair for pair in fields if kind.nearest(pair[0]) and pair[1] not in (None, "")),
    ]
    values: dict[str, object] = {}
    classes: list[object] = []
    for name, value in pairs:
        if name == "classes":
            if value != "":
                classes += value if isinstance(value, list) else [value]
                values[name] = classes
        elif name not in values:
            values[name] = value
        elif kind.parse({name: value}) != kind.parse({name: values[name]}):
            raise OptionError(f"{name[:50]} is given twice, with different values")
    return kind.parse(values)


@dataclass(frozen=True)
class Upload:
    """What a body holds. `read` returns the image file, and may take long."""

    read: Callable[[], bytes]
    fields: Fields = ()


@dataclass
class Form:
    files: list[bytes] = field(default_factory=list)
    fields: list[tuple[str, str]] = field(default_factory=list)

    def add_field(self, name: str, value: bytes) -> None:
        """Keep a field as text, or as a file if it is one.

        Some clients give an upload no file name, which makes it a field.
        """
        if name not in IMAGE_FIELDS:
            with suppress(UnicodeDecodeError):
                self.fields.append((name, value.decode()))
                return
        self.files.append(value)

    def image(self) -> bytes:
        # A browser sends an empty file for each input that was left blank.
        files = [data for data in self.files if data] or self.files[:1]
        if len(files) > 1:
            raise ImageError(
                f"the form has {len(files)} files; send one image, and options as plain fields"
            )
        if not files:
            raise ImageError("the form has no file")
        return files[0]


async def off_loop_if_large(
    parse: Callable[Concatenate[bytes, Rest], Parsed],
    body: bytes,
    *args: Rest.args,
    **kwargs: Rest.kwargs,
) -> Parsed:
    """Parse a body, on a thread if it is large."""
    if len(body) > LARGE_BODY:
        return await asyncio.to_thread(parse, body, *args, **kwargs)
    return parse(body, *args, **kwargs)


async def unpack(body: bytes, content_type: str) -> Upload:
    """Find the image and the fields in a raw, JSON or multipart body.

    The body's own first bytes decide, because clients label raw images as anything.
    """
    if JSON_START.match(body):
        return await off_loop_if_large(_from_json, body)
    if content_type[:10].lower() == "multipart/" and body[:8].lstrip().startswith(b"--"):
        form = await off_loop_if_large(parse_form, body, content_type)
        return Upload(form.image, _ungrouped(form.fields))
    return Upload(lambda: body)


def parse_form(body: bytes, content_type: str) -> Form:
    """Parse a form in memory, since the server writes no image to disk."""
    form, parts = Form(), 0

    def keep(part: Field | File) -> None:
        nonlocal parts
        if (parts := parts + 1) > MAX_BODY_FIELDS:
            raise ImageError(f"the form has more than {MAX_BODY_FIELDS} parts")
        if isinstance(part, Field):
            form.add_field((part.field_name or b"").decode("latin-1"), part.value or b"")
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


def _from_json(body: bytes) -> Upload:
    try:
        sent = EncodedImage.model_validate_json(body.removeprefix(BOM_UTF8))
    except ValidationError as error:
        raise ImageError(f'expected JSON as {{"image": "<base64>"}}: {explain(error)}') from None
    fields = list((sent.model_extra or {}).items())
    if len(fields) > MAX_BODY_FIELDS:
        raise ImageError(f"the JSON has more than {MAX_BODY_FIELDS} fields")
    return Upload(partial(from_base64, sent.image), _ungrouped(fields))


def _ungrouped(fields: Fields) -> Fields:
    """Options may also stand one level down, as in {"options": {"confidence": 0.5}}."""
    found = list(fields)
    for name, group in fields:
        if name.lower() in GROUPS:
            with suppress(ValueError):
                group = from_json(group[:LARGE_BODY]) if isinstance(group, str) else group
            found += islice(group.items(), MAX_BODY_FIELDS) if isinstance(group, dict) else ()
    return found


def from_base64(text: bytes) -> bytes:
    """Decode base64.

    Takes what encoders write: line breaks, either alphabet, no padding, or a data URL.
    """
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
