"""The shapes of requests and replies, beyond the `Result` that every interface shares."""

from typing import TypeVar

from pydantic import BaseModel, Field
from starlette.datastructures import QueryParams

from lookonce_models.card import Card
from lookonce_models.options import Options
from lookonce_models.results import Result


class Query(Options, frozen=True):
    model: str = Field("", description="A name from `/models`. Default: the first model.")


class StreamQuery(Query, frozen=True):
    track: bool = Field(False, description="Give each object a lasting `track_id`.")


QueryType = TypeVar("QueryType", bound=Query)


def parse_query(kind: type[QueryType], query_string: bytes) -> QueryType:
    parameters = QueryParams(query_string)
    known = {name: value for name, value in parameters.items() if name in kind.model_fields}
    return kind.parse(known | {"classes": parameters.getlist("classes")})


class EncodedImage(BaseModel):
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
