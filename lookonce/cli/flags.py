"""Flags that several commands share, and flags that are made from a model's fields."""

from collections.abc import Callable, Collection
from inspect import Parameter, Signature
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer import BadParameter, Option
from typer.core import TyperCommand

from lookonce_client.options import Options
from lookonce_models.backends.backend import Device
from lookonce_models.errors import OptionError
from lookonce_server.settings import DEVICE, FAMILY, LABELS, MODEL, SIZE

Model = Annotated[str, Option(help=MODEL)]
OnDevice = Annotated[Device, Option(help=DEVICE)]
Size = Annotated[int | None, Option(help=SIZE)]
OfFamily = Annotated[str | None, Option(help=FAMILY)]
Labels = Annotated[str | None, Option(help=LABELS)]
Tiles = Annotated[str, Option(help=Options.model_fields["tiles"].description, show_default=False)]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
ApiKey = Annotated[str | None, Option(help="The server's key.", envvar="LOOKONCE_API_KEY")]
Command = TypeVar("Command", bound=Callable[..., None])


class WithListFlags(TyperCommand):
    """A command without arguments, in which `--flag A B` means `--flag A --flag B`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = {flag for each in self.params if each.multiple for flag in each.opts}
        flag, words = "", []
        for previous, word in pairwise(["", *args]):
            if word.startswith("--") and previous not in repeatable:
                flag = word.partition("=")[0]
            elif flag in repeatable and previous != flag:
                words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


def refuse_to_overwrite(source: str, out: Path) -> None:
    if out.exists() and Path(source).exists() and out.samefile(source):
        raise OptionError(f"--out would overwrite {source}")


def plot_file(path: Path | None) -> Path | None:
    """Check a plot's file name now, and not after the work."""
    if path:
        from matplotlib.backend_bases import FigureCanvasBase

        if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
            raise BadParameter(f"expected a name such as {path.stem}.png")
    return path


def with_flags_of(
    model: type[BaseModel], without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command's `**flags` each field that has a description. It is None unless given."""

    def decorate(command: Command) -> Command:
        *own, _ = Signature.from_callable(command).parameters.values()
        fields = model.model_fields.items()
        flags = (
            _flag(name, each) for name, each in fields if each.description and name not in without
        )
        command.__signature__ = Signature([*own, *flags])  # type: ignore[attr-defined]
        return command

    return decorate


def _flag(name: str, field: FieldInfo) -> Parameter:
    """Most values stay text, since the model checks them anyway."""
    flag = str(field.validation_alias or name).replace("_", "-")
    origin, is_switch = get_origin(field.annotation), field.annotation is bool
    origins = {origin, *map(get_origin, get_args(field.annotation))}
    as_text = list[str] if origin in (tuple, dict) or list in origins else str
    kind = field.annotation if is_switch or origin is Literal else as_text
    has_default = isinstance(field.default, str | int | float) and field.default != ""
    option = Option(
        None,
        f"--{flag}/--no-{flag}" if is_switch else f"--{flag}",
        help=f"{field.description} Default: {field.default}." if has_default else field.description,
        metavar=None if kind is field.annotation and kind is not str else "VALUE",
        show_default=False,
        rich_help_panel="Limits" if name.startswith("max_") or name.endswith("_timeout") else None,
    )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=option, annotation=kind)
