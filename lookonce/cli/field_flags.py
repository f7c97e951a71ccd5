"""Make a command's flags from a pydantic model, so that each setting is written once."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Literal, TypeVar, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer import Option

Command = TypeVar("Command", bound=Callable[..., None])


def with_flags_of(model: type[BaseModel]) -> Callable[[Command], Command]:
    """Give a command's `**flags` each field that has a description. It is None unless given."""

    def decorate(command: Command) -> Command:
        *own, _ = Signature.from_callable(command).parameters.values()
        flags = (_flag(*each) for each in model.model_fields.items() if each[1].description)
        command.__signature__ = Signature([*own, *flags])  # type: ignore[attr-defined]
        return command

    return decorate


def _flag(name: str, field: FieldInfo) -> Parameter:
    """Most values stay text, since the model checks them anyway."""
    flag, origin = (
        str(field.validation_alias or name).replace("_", "-"),
        get_origin(field.annotation),
    )
    is_switch = field.annotation is bool
    kind = (
        field.annotation
        if is_switch or origin is Literal
        else list[str]
        if origin is tuple
        else str
    )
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
