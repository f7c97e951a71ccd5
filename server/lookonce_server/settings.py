"""What an operator can set. `lookonce serve` makes them flags and variables."""

from dataclasses import dataclass, field

from lookonce_models import embedded
from lookonce_models.backends.devices import Device
from lookonce_models.card import Family
from lookonce_models.errors import OptionError
from lookonce_models.imaging.formats import MAX_PIXELS
from lookonce_server.process.logs import Level

MIB = 2**20


@dataclass(frozen=True)
class Settings:
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    models: tuple[str, ...] = (embedded.NAME,)
    host: str = "127.0.0.1"
    port: int = 8000
    device: Device = "auto"
    size: int | None = None
    family: Family | None = None
    labels: str | None = None
    api_key: str | None = field(default=None, repr=False)
    allowed_origins: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    root_path: str = ""
    log_level: Level = "info"
    access_log: bool = True
    workers: int | None = None
    cores: int | None = None
    gpu: int = 0
    max_batch: int | None = None
    max_queue: int | None = None
    max_streams: int = 64
    max_bytes: int = 100 * MIB
    max_frame_bytes: int = 32 * MIB
    max_queued_bytes: int = 512 * MIB
    max_pixels: int = MAX_PIXELS
    body_timeout: float = 60.0
    inference_timeout: float = 30.0

    def __post_init__(self) -> None:
        if self.api_key is not None and not self.api_key.strip():
            raise OptionError("the API key is empty; give one, or leave it unset to serve everyone")
