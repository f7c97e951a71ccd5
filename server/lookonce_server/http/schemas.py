"""The shapes of bodies and replies that only the server needs."""

from typing import Any

from pydantic import BaseModel, Field

from lookonce_client.options import Lines, Query, Zones
from lookonce_client.results import Detection, Direction, Event, ImageSize, Totals
from lookonce_models.card import Card
from lookonce_server.events.counts import By, Count


class EncodedImage(BaseModel, extra="allow"):
    """Any option of the query may stand beside the image."""

    image: bytes = Field(
        description="An image file in base64, or a data URL.",
        examples=["data:image/gif;base64,R0lGODdhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs="],
        json_schema_extra={"format": "byte"},
    )


class ServedModel(Card, frozen=True):
    provider: str = Field(examples=["CPUExecutionProvider"])
    cuda_graphs: bool = Field(description="False on the CPU, and for a model that allows none.")
    max_batch: int


class ModelList(BaseModel):
    models: list[ServedModel] = Field(description="The first one answers by default.")


class Shapes(BaseModel, extra="forbid"):
    zones: Zones
    lines: Lines


class CameraState(BaseModel):
    name: str = Field(examples=["door"])
    up: bool
    detail: str | None = Field(description="Why it is down.")
    slow: bool = Field(description="Whether it gets too few looks, and so may miss crossings.")
    fps: float = Field(description="The looks that it gets in a second.")
    frames: int = Field(description="Frames looked at.")
    inferences: int = Field(description="Frames that the network ran on.")
    zones: dict[str, dict[str, int]] = Field(examples=[{"till": {"person": 1}}])
    lines: dict[str, dict[Direction, int]] = Field(examples=[{"gate": {"in": 3, "out": 1}}])
    totals: Totals
    since: float | None = Field(description="When `lines` and `totals` began to count.")
    time: float | None = Field(description="When the newest frame arrived, in seconds from 1970.")
    image: ImageSize | None
    detections: list[Detection] = Field(description="What is in that frame.")
    events: list[Event] = Field(description="The latest five.")
    shapes: Shapes
    can_save: bool = Field(description="Whether this client can change the shapes.")
    options: Query = Field(description="What it detects with.")


class CameraList(BaseModel):
    cameras: list[CameraState]
    timezone: str = Field(description="That of alerts and reports.", examples=["Europe/Berlin"])
    store_fault: str | None = Field(description="Why events cannot be saved, or read again.")
    config_fault: str | None = Field(description="Why the configuration file is not in use.")


class Counts(BaseModel):
    by: By
    tz: str = Field(examples=["Europe/Berlin"])
    rows: list[Count]


class History(BaseModel):
    events: list[Event] = Field(description="The newest is first.")
    next: int | None = Field(description="The `before` of the next page, if there is one.")


class Health(BaseModel):
    status: str = Field(examples=["ok"])


class Problem(BaseModel):
    detail: str = Field(description="The cause, in words.")


# For the OpenAPI entry of a route that takes the API key.
KEYED: dict[str, Any] = {"security": [{}, {"apiKey": []}]}
# Each status's meaning, and an example of its `detail`.
PROBLEMS = {
    400: ("The body holds no readable image.", "the image is empty"),
    401: (
        "The API key is missing or wrong.",
        "the API key is missing or wrong; send `Authorization: Bearer KEY`",
    ),
    403: (
        "The request came from another site's page, or to an unknown host name.",
        "the server does not answer to 'a.example'; see --allow-host",
    ),
    404: (
        "There is no such model, camera or picture.",
        "no model 'coco'; there is yolov1-mobilenetv4",
    ),
    408: ("The body took too long to arrive.", "the body did not arrive within 60 s"),
    409: ("The configuration file cannot be changed.", "camera door is not in a file"),
    413: (
        "The image has too many bytes or pixels.",
        "the image has more than the limit of 100 scans",
    ),
    422: ("An option is unknown or out of range.", "no option 'conf'; did you mean confidence?"),
    500: (
        "The model returned something that is no answer.",
        "shelf returns a score of 8.51; expected 0 to 1",
    ),
    503: (
        "The server cannot answer now. Retry-After says when to try again.",
        "the server is at its limit of 64 queued images",
    ),
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """These errors, as a route's `responses`."""
    return {
        status: {
            "model": Problem,
            "description": meaning,
            "content": {"application/json": {"example": {"detail": detail}}},
        }
        for status, (meaning, detail) in PROBLEMS.items()
        if status in statuses
    }
