"""The shapes of bodies and replies that only the server needs."""

from pydantic import BaseModel, Field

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


class Health(BaseModel):
    status: str = Field(examples=["ok"])


class Problem(BaseModel):
    detail: str = Field(examples=["the image is empty"])
