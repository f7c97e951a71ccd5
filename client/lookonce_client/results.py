"""The answer for one image, as every interface gives it."""

import math
from io import BytesIO
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, Field

from lookonce_client import drawing, recent_images
from lookonce_client.errors import OptionError
from lookonce_client.images import ImageLike, Pixels

if TYPE_CHECKING:
    import supervision

NOTEBOOK_PIXELS = 1024

EventType = Literal[
    "appeared", "left", "entered", "exited", "crossed", "alert", "too_many_objects",
    "camera_up", "camera_down", "camera_slow", "camera_recovered",
    "store_failed", "store_recovered",
]  # fmt: skip
Direction = Literal["in", "out"]
Ways = dict[Direction, int]


def _is_none(value: object) -> bool:
    return value is None


class Box(BaseModel):
    """Pixels of the upright image, from its top left corner."""

    x1: float = Field(examples=[128.4])
    y1: float = Field(examples=[220.0])
    x2: float = Field(examples=[311.9])
    y2: float = Field(examples=[540.2])

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        return self.x1, self.y1, self.x2, self.y2


class Detection(BaseModel):
    label: str = Field(examples=["dog"])
    class_id: int = Field(examples=[11])
    confidence: float = Field(examples=[0.81])
    box: Box
    track_id: int | None = Field(
        None, description="Only when tracking, once the object is followed.", exclude_if=_is_none
    )

    @property
    def caption(self) -> str:
        track = "" if self.track_id is None else f" #{self.track_id}"
        return f"{self.label}{track} {self.confidence:.0%}"


class Cell(BaseModel):
    """A grid cell's likeliest class, and that class's score in its best box."""

    label: str
    class_id: int
    confidence: float


class ImageSize(BaseModel):
    width: int = Field(examples=[768])
    height: int = Field(examples=[576])


class Timing(BaseModel):
    """Milliseconds. `queue` is all the time spent waiting; `inference` is the whole batch's."""

    decode: float = Field(examples=[1.1])
    queue: float = Field(examples=[0.2])
    inference: float = Field(examples=[13.1])
    postprocess: float = Field(examples=[0.1])
    total: float = Field(examples=[14.5])


class Result(BaseModel):
    model: str = Field(examples=["yolov1-mobilenetv4"])
    image: ImageSize
    detections: list[Detection] = Field(description="Most confident first.")
    batch_size: int = Field(description="Images in the same run of the network.", examples=[1])
    timing_ms: Timing
    grid: list[list[Cell]] | None = Field(
        None, description="Rows of cells, if asked for.", exclude_if=_is_none
    )
    box_limit: int | None = Field(
        None,
        description="The most objects that the model can find at once, if it found nearly as many.",
        exclude_if=_is_none,
    )

    @property
    def xyxy(self) -> NDArray[np.float32]:
        """The boxes, as [n, 4]."""
        return np.array([each.box.xyxy for each in self.detections], np.float32).reshape(-1, 4)

    @property
    def confidence(self) -> NDArray[np.float32]:
        """The scores, as [n]."""
        return np.array([each.confidence for each in self.detections], np.float32)

    @property
    def class_id(self) -> NDArray[np.intp]:
        """The class ids, as [n]."""
        return np.array([each.class_id for each in self.detections], np.intp)

    def to_supervision(self) -> "supervision.Detections":
        """The same detections for Roboflow's supervision. One without a track has the id -1."""
        try:
            import supervision
        except ModuleNotFoundError:
            raise OptionError("this needs supervision; run: pip install supervision") from None
        ids = np.array([each.track_id or -1 for each in self.detections], np.intp)
        labels = np.array([each.label for each in self.detections], str)
        return supervision.Detections(
            self.xyxy,
            confidence=self.confidence,
            class_id=self.class_id,
            tracker_id=ids if isinstance(self, StreamResult) else None,
            data={"class_name": labels},
        )

    def _repr_jpeg_(self) -> bytes | None:
        """What a notebook shows."""
        if recent_images.image_of(self) is None:
            return None
        picture, file = self.draw(), BytesIO()
        picture.thumbnail((NOTEBOOK_PIXELS, NOTEBOOK_PIXELS))
        picture.save(file, "JPEG", quality=90)
        return file.getvalue()

    @property
    def pixels(self) -> Pixels:
        """The image or frame that this answers, as an upright RGB array of the caller's own."""
        image = self._image()
        if isinstance(image, np.ndarray) and image.shape[2:] == (3,):
            return image.copy()
        return np.array(drawing.open_upright(image))

    def draw(self, image: ImageLike | None = None) -> Image.Image:
        """An upright copy of the image that this answers, with its boxes drawn on."""
        marks = [(each.caption, each.class_id, each.box.xyxy) for each in self.detections]
        return drawing.draw(self._image(image), reversed(marks))

    def crops(self, image: ImageLike | None = None) -> list[Image.Image]:
        """The part of the image that each detection covers."""
        picture, crops = drawing.open_upright(self._image(image)), []
        for x1, y1, x2, y2 in (each.box.xyxy for each in self.detections):
            left, top = math.floor(x1), math.floor(y1)
            right, bottom = max(math.ceil(x2), left + 1), max(math.ceil(y2), top + 1)
            crops.append(picture.crop((left, top, right, bottom)))
        return crops

    def _image(self, given: ImageLike | None = None) -> ImageLike:
        if (image := recent_images.image_of(self) if given is None else given) is None:
            raise OptionError(
                f"only the latest {recent_images.MAX_IN_MEMORY} results keep their images, and "
                "those whose file has not changed; "
                "take `pixels` from a result as it comes, and pass that to `draw` or `crops`"
            )
        return image


class Event(BaseModel):
    """Something that an object or a camera did. Fields that do not apply are left out."""

    id: int | None = Field(None, description="Rises by one, for cameras.", exclude_if=_is_none)
    time: float
    camera: str | None = Field(None, exclude_if=_is_none)
    type: EventType
    label: str | None = Field(None, exclude_if=_is_none)
    track_id: int | None = Field(None, exclude_if=_is_none)
    confidence: float | None = Field(None, exclude_if=_is_none)
    box: Box | None = Field(None, description="Where it was last seen.", exclude_if=_is_none)
    zone: str | None = Field(None, exclude_if=_is_none)
    line: str | None = Field(None, exclude_if=_is_none)
    direction: Direction | None = Field(None, exclude_if=_is_none)
    detail: str | None = Field(None, description="What is wrong.", exclude_if=_is_none)
    rule: str | None = Field(None, description="What raised an alert.", exclude_if=_is_none)
    picture: str | None = Field(None, description="Where its frame is.", exclude_if=_is_none)


class Totals(BaseModel):
    """What has gone in and out so far, by zone or line, and then by label."""

    zones: dict[str, dict[str, Ways]] = Field(examples=[{"till": {"person": {"in": 2, "out": 1}}}])
    lines: dict[str, dict[str, Ways]] = Field(examples=[{"gate": {"person": {"in": 3, "out": 1}}}])


class StreamResult(Result):
    """The answer for one frame. It has counts and events if there are zones or lines."""

    frame: int = Field(description="Which frame this answers, counting all received from 0.")
    dropped: int = Field(description="Frames skipped so far.")
    time: float = Field(
        0, description="Seconds from a file's start, or from 1970 for what is live."
    )
    zones: dict[str, dict[str, int]] | None = Field(
        None, description="The objects in each zone now, by label.", exclude_if=_is_none
    )
    lines: dict[str, dict[Direction, int]] | None = Field(
        None, description="Each line's crossings so far.", exclude_if=_is_none
    )
    totals: Totals | None = Field(None, exclude_if=_is_none)
    events: list[Event] | None = Field(None, description="This frame's.", exclude_if=_is_none)
