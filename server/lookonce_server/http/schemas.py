"""The shapes of requests and replies, beyond the `Result` that every interface shares."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, Field
from starlette.datastructures import QueryParams

from lookonce_models.api.results import Result
from lookonce_models.card import Card
from lookonce_models.errors import OptionError
from lookonce_models.options import Options


class Query(Options, frozen=True):
    model: str = Field("", description="A name from `/models`. Default: the first model.")


class StreamQuery(Query, frozen=True):
    track: bool = Field(False, description="Give each object a lasting `track_id`.")


Fields = Sequence[tuple[str, object]]
QueryType = TypeVar("QueryType", bound=Query)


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
            classes += value if isinstance(value, list) else [value]
        elif str(values.setdefault(name, value)).lower() != str(value).lower():
            raise OptionError(f"{name[:50]} is given twice, with different values")
    return kind.parse(values | {"classes": classes})


class EncodedImage(BaseModel, extra="allow"):
    """Any option of the query may stand beside the image."""

    image: bytes = Field(
        description="An image file in base64, or a data URL.",
        examples=["data:image/gif;base64,R0lGODdhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs="],
        json_schema_extra={"format": "byte"},
    )


class StreamResult(Result):
    frame: int = Field(description="Which image this answers, counting all received from 0.")
    dropped: int = Field(description="Images skipped so far.")


class ServedModel(Card, frozen=True):
    provider: str = Field(examples=["CPUExecutionProvider"])
    max_batch: int


class ModelList(BaseModel):
    models: list[ServedModel] = Field(description="The first one answers by default.")


class Health(BaseModel):
    status: str = Field(examples=["ok"])


class Problem(BaseModel):
    detail: str = Field(examples=["the image is empty"])
