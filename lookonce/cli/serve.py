"""lookonce serve"""

import os
from typing import Annotated, Any

from typer import Option

from lookonce.cli.flags import FAMILY, LABELS, SIZE
from lookonce_models.backends.devices import Device
from lookonce_models.card import Family
from lookonce_server.process.logs import Level
from lookonce_server.settings import Settings

LIMITS = "Limits"


def setting(name: str, meaning: str, panel: str | None = None, **rules: Any) -> Any:
    """A flag that is also an environment variable."""
    variable = f"LOOKONCE_{name.upper().replace('-', '_')}"
    return Option(f"--{name}", envvar=variable, help=meaning, rich_help_panel=panel, **rules)


def limit(name: str, meaning: str) -> Any:
    return setting(name, meaning, LIMITS, min=1)


def serve(
    models: Annotated[
        list[str] | None,
        setting("model", "`default`, or an ONNX file. Repeat it to serve several."),
    ] = None,
    host: Annotated[str, setting("host", "0.0.0.0 listens on every interface.")] = Settings.host,
    port: Annotated[int, setting("port", "0 picks a free one.", min=0, max=65535)] = Settings.port,
    device: Annotated[
        Device, setting("device", "`auto` takes CUDA if it works, and else the CPU.")
    ] = Settings.device,
    size: Annotated[int | None, setting("size", SIZE)] = None,
    family: Annotated[Family | None, setting("family", FAMILY)] = None,
    labels: Annotated[str | None, setting("labels", LABELS)] = None,
    api_key: Annotated[str | None, setting("api-key", "Require this key of clients.")] = None,
    allowed_origins: Annotated[
        list[str] | None, setting("allow-origin", "A site whose pages may call the server.")
    ] = None,
    allowed_hosts: Annotated[
        list[str] | None, setting("allow-host", "A name by which clients may reach the server.")
    ] = None,
    root_path: Annotated[
        str, setting("root-path", "The prefix that a proxy strips, such as /vision.")
    ] = "",
    log_level: Annotated[Level, setting("log-level", "The least that is logged.")] = "info",
    access_log: Annotated[
        bool, Option(envvar="LOOKONCE_ACCESS_LOG", help="Log a line for each request.")
    ] = True,
    workers: Annotated[
        int | None, setting("workers", "Processes. Default: enough for the machine.", min=1)
    ] = None,
    cores: Annotated[int | None, setting("cores", "Cores to use. Default: all.", min=1)] = None,
    max_batch: Annotated[int | None, limit("max-batch", "Images in a batch.")] = None,
    max_queue: Annotated[
        int | None, limit("max-queue", "Images of requests that await an answer.")
    ] = None,
    max_streams: Annotated[int, limit("max-streams", "Open streams.")] = Settings.max_streams,
    max_bytes: Annotated[int, limit("max-bytes", "Bytes in a request.")] = Settings.max_bytes,
    max_frame_bytes: Annotated[
        int, limit("max-frame-bytes", "Bytes in a stream's frame.")
    ] = Settings.max_frame_bytes,
    max_queued_bytes: Annotated[
        int, limit("max-queued-bytes", "Bytes in all waiting requests.")
    ] = Settings.max_queued_bytes,
    max_pixels: Annotated[int, limit("max-pixels", "Pixels in an image.")] = Settings.max_pixels,
    body_timeout: Annotated[
        float, setting("body-timeout", "Seconds to send a body.", LIMITS, min=0.1)
    ] = Settings.body_timeout,
    inference_timeout: Annotated[
        float,
        setting(
            "inference-timeout", "Seconds for a batch, until it counts as hung.", LIMITS, min=1
        ),
    ] = Settings.inference_timeout,
) -> None:
    """Serve detections over HTTP and WebSocket."""
    flags: dict[str, Any] = locals() | {
        # Typer takes an empty variable for an unset one, which would open the server.
        "api_key": os.environ.get("LOOKONCE_API_KEY") if api_key is None else api_key,
        "models": tuple(models or Settings.models),
        "allowed_origins": tuple(origin.rstrip("/") for origin in allowed_origins or ()),
        "allowed_hosts": tuple(allowed_hosts or ()),
        "root_path": f"/{root_path.strip('/')}".rstrip("/"),
    }
    from lookonce_server.process.serve import serve

    serve(Settings(**flags))
