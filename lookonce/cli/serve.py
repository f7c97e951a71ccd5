"""lookonce serve"""

from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Literal, get_origin

from typer import Option

from lookonce_server.settings import Settings, flag_of

CONFIG = Option(
    help="A YAML file, in which every flag is a key.", envvar="LOOKONCE_CONFIG", dir_okay=False
)


def serve(config: Annotated[Path | None, CONFIG] = None, **flags: object) -> None:
    """Serve detections over HTTP and WebSocket. A flag is also a variable, as LOOKONCE_PORT."""
    from lookonce_server.process.configuration import read_settings
    from lookonce_server.process.serve import serve

    serve(
        read_settings({name: value for name, value in flags.items() if value is not None}, config)
    )


def _flag(name: str) -> Parameter:
    """A flag for one of the settings. It stays None unless given, and `Settings` checks it."""
    field, flag = Settings.model_fields[name], flag_of(name)
    kind: object = field.annotation
    if get_origin(kind) is tuple:
        kind = list[str]
    elif kind is not bool and get_origin(kind) is not Literal:
        kind = str
    option = Option(
        None,
        f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}",
        help=field.description,
        metavar="VALUE" if kind is str else None,
        show_default=isinstance(field.default, str | int | float) and str(field.default),
        rich_help_panel="Limits" if name.startswith("max_") or name.endswith("_timeout") else None,
    )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=option, annotation=kind)


_flags = [_flag(name) for name, field in Settings.model_fields.items() if field.description]
serve.__signature__ = Signature([Signature.from_callable(serve).parameters["config"], *_flags])  # type: ignore[attr-defined]
