"""The shapes of bodies and replies that only the server needs."""

from pydantic import BaseModel, Field

from lookonce_models.api.regions import Lines, Zones
from lookonce_models.api.results import Detection, Direction, ImageSize
from lookonce_models.card import Card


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


class Shapes(BaseModel):
    zones: Zones
    lines: Lines


class CameraState(BaseModel):
    name: str = Field(examples=["door"])
    up: bool
    detail: str | None = Field(description="Why it is down.")
    frames: int = Field(description="Frames looked at.")
    inferences: int = Field(description="Frames that the network ran on.")
    zones: dict[str, dict[str, int]] = Field(examples=[{"till": {"person": 1}}])
    lines: dict[str, dict[Direction, int]] = Field(examples=[{"gate": {"in": 3, "out": 1}}])
    time: float | None = Field(description="When the newest frame arrived, in seconds from 1970.")
    image: ImageSize | None
    detections: list[Detection] = Field(description="What is in that frame.")
    shapes: Shapes


class CameraList(BaseModel):
    cameras: list[CameraState]


class Health(BaseModel):
    status: str = Field(examples=["ok"])


class Problem(BaseModel):
    detail: str = Field(examples=["the image is empty"])
