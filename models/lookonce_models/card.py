"""The model card: what a model file says about itself."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from lookonce_models.errors import ModelError, OptionError, explain

METADATA_KEY = "lookonce"
FORMAT = 2
MAX_SIZE = 2048
# A small network learnt from photos about this wide, shrunk in one step. Smoother ones cost it mAP.
MIN_DETAIL = 448

Precision = Literal["fp32", "fp16", "int8"]
Resize = Literal["stretch", "letterbox", "letterbox-top-left"]


class _Version(BaseModel, frozen=True):
    format: int = Field(FORMAT, description="Version of this record and of the file around it.")


class Card(_Version, frozen=True):
    """What a model file says about itself.

    Stored as JSON in the metadata of every ONNX file and checkpoint that lookonce writes.
    """

    name: str
    labels: tuple[str, ...] = Field(min_length=1, description="Class names, by `class_id`.")
    columns: tuple[NonNegativeInt, ...] = Field(
        (), description="For a DETR, the column of its logits that scores each label."
    )
    network: str = Field(description="The architecture.")
    head: str = Field("yolov1", description="The family that feeds and decodes it.")
    inputs: tuple[str, ...] = Field(("images",), description="The graph's inputs, image first.")
    outputs: tuple[str, ...] = Field(("output",), description="The outputs that are decoded.")
    width: PositiveInt = Field(448, description="Input width in pixels.")
    height: PositiveInt = Field(448, description="Input height in pixels.")
    size_step: PositiveInt | None = Field(
        None, description="If set, the model also runs at any multiple of this size."
    )
    resize: Resize = Field("stretch", description="How an image becomes the input.")
    trims_padding: bool = Field(
        False, description="Whether a letterbox is padded only to a multiple of `size_step`."
    )
    fast_shapes: tuple[tuple[PositiveInt, PositiveInt], ...] = Field(
        (), description="Rows and columns that it is padded to instead, if one is not much larger."
    )
    input_type: Literal["uint8", "float32", "float16"] = Field(
        "uint8", description="uint8 is [N, H, W, 3], and floats are [N, channels, H, W]."
    )
    colours: Literal["rgb", "bgr", "grey"] = "rgb"
    white: float = Field(255, description="The input's value for full brightness.")
    mean: tuple[float, ...] = Field((0,), description="Then taken from floats, by channel.")
    spread: tuple[PositiveFloat, ...] = Field((1,), description="Then divides them, by channel.")
    mask_shape: tuple[PositiveInt, ...] | None = Field(
        None, description="For a DETR that takes a mask, its shape if that is not the input's."
    )
    fixed_batch: PositiveInt | None = Field(None, description="If set, the only batch size.")
    grid: PositiveInt | None = Field(7, description="S, for YOLOv1: cells along each side.")
    boxes: PositiveInt | None = Field(2, description="B, for YOLOv1: boxes that a cell predicts.")
    strides: tuple[PositiveInt, ...] = Field(
        (), description="For a YOLO that is cut at its head, each grid's cell size in pixels."
    )
    anchors: tuple[tuple[tuple[float, float], ...], ...] = Field(
        (), description="For such a YOLOv5, each grid's anchors, as width and height in pixels."
    )
    precision: Precision = "fp32"
    trained: bool = Field(True, description="False if the weights are random.")
    training_data: str = ""

    @property
    def detail(self) -> int:
        """The width down to which a large image may be decoded at a reduced scale."""
        return max(self.width, self.height, MIN_DETAIL)

    @property
    def output_shape(self) -> tuple[int, int, int]:
        """S, S and 5B + C."""
        side, boxes = self.layout
        return side, side, 5 * boxes + len(self.labels)

    @property
    def layout(self) -> tuple[int, int]:
        """S and B."""
        if self.grid is None or self.boxes is None:
            raise ModelError(f"{self.name} has no YOLOv1 grid")
        return self.grid, self.boxes

    @property
    def metadata(self) -> dict[str, str]:
        return {METADATA_KEY: self.model_copy(update={"format": FORMAT}).model_dump_json()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: object) -> Self:
        if METADATA_KEY not in metadata:
            raise ModelError(f"{source} has no model card; expected a file that lookonce wrote")
        try:
            # A newer format may have changed any other field.
            if (version := _Version.model_validate_json(metadata[METADATA_KEY]).format) > FORMAT:
                raise ModelError(f"{source} has format {version}; upgrade lookonce to read it")
            return cls.model_validate_json(metadata[METADATA_KEY])
        except ValidationError as error:
            raise ModelError(f"{source} has a broken model card: {explain(error)}") from None

    def at_size(self, size: int | None) -> Self:
        """The card of the same weights, run on size × size pixels."""
        if size is None or size == self.width == self.height:
            return self
        if self.size_step is None:
            raise OptionError(f"{self.name} only runs at {self.width}×{self.height}; got {size}")
        if size % self.size_step or not 0 < size <= MAX_SIZE:
            raise OptionError(
                f"size must be a multiple of {self.size_step}, up to {MAX_SIZE}; got {size}"
            )
        grid = self.grid and self.grid * size // self.width
        return self.model_copy(update={"width": size, "height": size, "grid": grid})
