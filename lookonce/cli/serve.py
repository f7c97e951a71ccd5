"""lookonce serve"""

from pathlib import Path
from typing import Annotated

from typer import Option

from lookonce.cli.flags import with_flags_of
from lookonce_server.settings import Settings

CONFIG = Option(
    help="A YAML file, in which every flag is a key.",
    envvar="LOOKONCE_CONFIG",
    exists=True,
    dir_okay=False,
)


@with_flags_of(Settings)
def serve(config: Annotated[Path | None, CONFIG] = None, **flags: object) -> None:
    """Serve detections over HTTP and WebSocket. A flag is also a variable, as LOOKONCE_PORT."""
    from lookonce_server.process.configuration import read_settings
    from lookonce_server.process.serve import serve

    serve(
        read_settings({name: value for name, value in flags.items() if value is not None}, config)
    )
