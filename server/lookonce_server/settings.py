"""What an operator can set. Each field is a flag, a variable and a key of the configuration."""

import os
import re
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from platformdirs import user_data_path
from pydantic import AfterValidator, BaseModel, Field, PositiveInt, TypeAdapter, model_validator
from tzlocal import get_localzone

from lookonce_client.options import Name, by_name
from lookonce_models import embedded
from lookonce_models.backends.backend import Device
from lookonce_models.errors import OptionError
from lookonce_models.imaging.formats import MAX_PIXELS
from lookonce_models.video.locations import WITH_TLS, scheme_of
from lookonce_models.watching.alerts import Rule
from lookonce_server.cameras.settings import CameraName, CameraSettings, CameraUrl, WatchedCamera
from lookonce_server.events.settings import NotifySettings
from lookonce_server.process.logs import Level

MIB = 2**20
MODEL = (
    "`default`, `yolox-nano`, `yolox-tiny`, `yolox-s`, an ONNX file, or hf:OWNER/REPO/FILE.onnx."
)
SIZE = "Input size: a multiple of 64, or of 32 for later YOLOs. Smaller is faster."
FAMILY = "What an ONNX file from another tool is, such as yolov6, if its shapes leave doubt."
LABELS = "Class names for a file without them: `voc`, `coco`, or a file with one a line."
DEVICE = "`auto` takes CUDA if it works, and else the CPU, with OpenVINO if that is faster."
UNEXPANDED = re.compile(r"\$[A-Za-z_]\w*|\$\{\w+\}|\$\(\w+\)|%\w+%")


def _filled(key: str) -> str:
    if not key.strip():
        raise ValueError("the API key is empty; give one, or leave it unset to serve everyone")
    if UNEXPANDED.fullmatch(key.strip()):
        raise ValueError("the API key is a variable's name, which nothing has replaced")
    return key


def _named(camera: str) -> str:
    name, _, url = camera.partition("=")
    if not url or "/" in name:
        raise ValueError("expected NAME=URL, with a name of letters, digits, `_` and `-`")
    TypeAdapter(CameraName).validate_python(name)
    TypeAdapter(CameraUrl).validate_python(url)
    return camera


def _each_once(cameras: tuple[str, ...]) -> tuple[str, ...]:
    by_name([camera.split("=", 1) for camera in cameras])
    return cameras


@cache
def machine_zone() -> ZoneInfo | None:
    try:
        zone = get_localzone()
    except (ZoneInfoNotFoundError, OSError, ValueError):  # `TZ` may be any text.
        return None
    # The name in /etc/timezone goes stale when another /etc/localtime is copied in.
    now = datetime.now(zone)
    return zone if os.getenv("TZ") or now.utcoffset() == now.astimezone().utcoffset() else None


class ModelSettings(BaseModel, frozen=True, extra="forbid"):
    """One served model. What it leaves unset comes from the server's settings."""

    source: str = Field(min_length=1)
    name: str | None = Field(None, pattern=r"^[^/]+$")
    size: PositiveInt | None = None
    family: str | None = None
    labels: str | tuple[str, ...] | None = None
    device: Device | None = None
    max_batch: PositiveInt | None = None

    def on(self, device: Device, max_batch: int | None = None) -> Self:
        """The same model, held to a device and perhaps to a batch size."""
        return self.model_copy(update={"device": device, "max_batch": max_batch or self.max_batch})

    @model_validator(mode="before")
    @classmethod
    def _from_source(cls, given: object) -> object:
        return {"source": given} if isinstance(given, str) else given


class Settings(BaseModel, frozen=True, extra="forbid", validate_by_name=True):
    """The server's settings. A field's alias, or else its name, is its flag."""

    models: tuple[ModelSettings, ...] = Field(
        (ModelSettings(source=embedded.NAME),),
        validation_alias="model",
        min_length=1,
        description=f"{MODEL} Repeat it to serve several.",
    )
    camera: Annotated[
        tuple[Annotated[str, AfterValidator(_named)], ...], AfterValidator(_each_once)
    ] = Field(
        (), repr=False, description="NAME=URL: a camera to watch. Repeat it to watch several."
    )
    data_dir: Path | None = Field(
        None, description="Where the cameras' events are kept. Default: your folder for data."
    )
    keep_days: float = Field(400, ge=1, le=36_500, description="Days to keep events and counts.")
    picture_days: float = Field(14, gt=0, description="Days to keep the alerts' pictures.")
    timezone: ZoneInfo | None = Field(
        None, description="For alerts and reports, such as Europe/Berlin. Default: the machine's."
    )
    host: str = Field("127.0.0.1", description="0.0.0.0 listens on every interface.")
    port: int = Field(8000, ge=0, le=65535, description="0 picks a free one.")
    device: Device = Field("auto", description=DEVICE)
    size: PositiveInt | None = Field(None, description=SIZE)
    family: str | None = Field(None, description=FAMILY)
    labels: str | tuple[str, ...] | None = Field(None, description=LABELS)
    api_key: Annotated[str, AfterValidator(_filled)] | None = Field(
        None, repr=False, description="Require this key of clients."
    )
    allowed_origins: tuple[Annotated[str, AfterValidator(lambda url: url.rstrip("/"))], ...] = (
        Field(
            (),
            validation_alias="allow_origin",
            description="A site whose pages may call the server.",
        )
    )
    allowed_hosts: tuple[str, ...] = Field(
        (),
        validation_alias="allow_host",
        description="A name by which clients may reach the server.",
    )
    root_path: Annotated[str, AfterValidator(lambda path: f"/{path.strip('/')}".rstrip("/"))] = (
        Field("", description="The prefix that a proxy strips, such as /vision.")
    )
    log_level: Level = Field("info", description="The least that is logged.")
    access_log: bool = Field(True, description="Log a line for each request.")
    workers: PositiveInt | None = Field(None, description="Processes. Default: by the cores.")
    cores: PositiveInt | None = Field(None, description="Cores to use. Default: all.")
    max_batch: PositiveInt | None = Field(None, description="Images in a batch.")
    max_queue: PositiveInt | None = Field(None, description="Images of requests that wait.")
    max_streams: PositiveInt = Field(64, description="Clients of /stream, and as many of /events.")
    max_bytes: PositiveInt = Field(100 * MIB, description="Bytes in a request.")
    max_frame_bytes: PositiveInt = Field(32 * MIB, description="Bytes in a stream's frame.")
    max_queued_bytes: PositiveInt = Field(512 * MIB, description="Bytes in all waiting requests.")
    max_pixels: PositiveInt = Field(MAX_PIXELS, description="Pixels in an image.")
    max_picture_bytes: PositiveInt = Field(1024 * MIB, description="Bytes in all alerts' pictures.")
    body_timeout: float = Field(60, ge=0.1, description="Seconds to send a body.")
    inference_timeout: float = Field(30, gt=0, description="Seconds until a batch counts as hung.")
    # These have no description, and so no flag. The file sets three, and `workers.divide` the GPU.
    cameras: dict[CameraName, CameraSettings] = {}
    alerts: dict[Name, Rule] = {}
    notify: NotifySettings = NotifySettings()
    gpu: int = Field(0, ge=0)
    tries_gpu: bool = True
    # What these settings were read from, so that they can be read again.
    config: Path | None = None
    flags: dict[str, object] = Field({}, repr=False)

    @property
    def data_folder(self) -> Path:
        return (self.data_dir or user_data_path("lookonce", appauthor=False)).expanduser()

    @property
    def local_zone(self) -> ZoneInfo:
        zone = self.timezone or machine_zone()
        if not zone and (self.cameras or self.camera):
            raise OptionError("the machine's time zone has no known name; give --timezone")
        return zone or ZoneInfo("UTC")

    @property
    def all_cameras(self) -> dict[str, WatchedCamera]:
        """Those of the file and of `--camera`, which outranks the file's URL for that name."""
        cameras = dict(self.cameras)
        for name, _, url in (each.partition("=") for each in self.camera):
            camera = cameras.get(name, CameraSettings(url=url))
            # No other kind of URL has a certificate.
            trust = camera.trust if scheme_of(url) in WITH_TLS else None
            cameras[name] = camera.model_copy(update={"url": url, "trust": trust})
        return {
            name: WatchedCamera.model_construct(
                camera.model_fields_set,
                **dict(camera),
                rules={key: rule for key, rule in self.alerts.items() if rule.camera == name},
                timezone=self.local_zone,
            )
            for name, camera in cameras.items()
        }
