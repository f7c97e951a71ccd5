"""Gather the settings: a flag outranks a variable, and a variable the configuration file."""

import os
import re
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path
from typing import Any, get_origin
from urllib.parse import quote

import yaml
from pydantic import ValidationError

from lookonce_models.errors import OptionError
from lookonce_models.utils.files import read_text
from lookonce_server.settings import Settings

PREFIX = "LOOKONCE_"
VARIABLE = re.compile(r"\$(\$?)\{(?:(\w+)\})?")
# A shell's `$NAME`, as a whole value or a whole part of a URL.
BARE_VARIABLE = re.compile(r"(?:^|(?<=[:=/@]))\$[A-Za-z_]\w*(?=$|[:@&/])")
BEFORE_LOGIN, AFTER_LOGIN = re.compile(r"\w+://[^/?#]*"), re.compile(r"[^/?#]*@")
BEFORE_PARAMETER = re.compile(r"\w+://.*=[^&]*")
# These end no parameter, and some cameras would not decode them.
PLAIN_IN_PARAMETER = "!$'()*,/:=?@"
# Variables of ours that are no setting.
OTHER_VARIABLES = ("LOOKONCE_CONFIG", "LOOKONCE_FONT")
SECRET_WORDS = {"KEY", "KEYS", "APIKEY", "TOKEN", "SECRET", "PASSWORD"}
# Text that is copied from a web page or a document brings these along.
INVISIBLE = re.compile("[\u00a0\u2000-\u200b\u202f\u2060\u3000\ufeff]")
QUOTED_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|(?:^| )#.*""")
NEEDED = {"cameras": "a url", "alerts": "a camera", "webhooks": "a url"}
MERGE_TAG = "tag:yaml.org,2002:merge"
MIN_LIKENESS, MIN_PREFIX_LIKENESS = 0.8, 0.85
# A field's flag, with underscores. In the file, either that or the field's name is its key.
FLAG_OF = {
    name: str(each.validation_alias or name)
    for name, each in Settings.model_fields.items()
    if each.description
}
FIELD_OF = {key: field for field, flag in FLAG_OF.items() for key in (field, flag)}
FIELD_OF |= {field: field for field in ("cameras", "alerts", "notify")}
REPEATABLE = {
    name for name in FLAG_OF if get_origin(Settings.model_fields[name].annotation) is tuple
}

Place = tuple[str | int, ...]


def read_settings(
    flags: Mapping[str, object], config: Path | None = None, text: str | None = None
) -> Settings:
    """Join the flags that were given, by field, with the variables and the `config` file.

    `text` stands in for what the file holds.
    """
    file = (
        ConfigurationFile(config, read_text(config) if text is None else text) if config else None
    )
    _refuse_misspelt_variables(file.variables if file else ())
    variables = _variables()
    values = {**(file.values if file else {}), **variables, **flags}
    followed = config if config and config.is_file() else None  # A pipe can be read only once.
    try:
        settings = Settings.model_validate(values | {"config": followed, "flags": flags})
    except ValidationError as error:
        [fault, *_] = error.errors(include_input=False)
        field, *inner = fault["loc"]
        field = FIELD_OF[str(field)]
        if field in flags:
            where = "--" + FLAG_OF[field].replace("_", "-")
        elif field in variables or not file:
            where = PREFIX + FLAG_OF[field].upper()
        else:
            where = file.describe((field, *inner))
        cause = "no such key" if fault["type"] == "extra_forbidden" else fault["msg"]
        cause = f"it needs a {fault['loc'][-1]}" if fault["type"] == "missing" else cause
        raise OptionError(f"{where}: {cause.removeprefix('Value error, ')}") from None
    if file:
        _check_rules(settings, file)
        _check_receivers(settings, file)
    return settings


def _check_rules(settings: Settings, file: "ConfigurationFile") -> None:
    cameras = settings.all_cameras if settings.alerts else {}
    for name, rule in settings.alerts.items():
        if not (camera := cameras.get(rule.camera)):
            raise OptionError(f"{file.describe(('alerts', name))}: no camera {rule.camera!r}")
        for kind, region, known in (
            ("zone", rule.zone, camera.zones),
            ("line", rule.line, camera.lines),
        ):
            if region is not None and region not in known:
                raise OptionError(
                    f"{file.describe(('alerts', name))}: this alert needs the {kind} {region!r}, "
                    f"which camera {rule.camera} lacks"
                )


def _check_receivers(settings: Settings, file: "ConfigurationFile") -> None:
    for name, receiver in settings.notify.receivers.items():
        for index, camera in enumerate(receiver.cameras):
            if camera not in settings.all_cameras:
                place: Place = ("notify", *name.split(".", 1), "cameras", index)
                raise OptionError(f"{file.describe(place)}: no camera {camera!r}")


def _variables() -> dict[str, object]:
    environment = {name.upper(): text for name, text in os.environ.items()}
    values: dict[str, object] = {}
    for key, field in FIELD_OF.items():
        text = environment.get(PREFIX + key.upper())
        value = text.split() if text and field in REPEATABLE else text
        # An empty variable counts as unset, except where that would open the server.
        if field in FLAG_OF and text is not None and (value or field == "api_key"):
            values[field] = value
    return values


def _refuse_misspelt_variables(in_use: Collection[str]) -> None:
    """Others may share our prefix: Kubernetes makes LOOKONCE_SERVICE_HOST of a service's name."""
    keys = [key.upper() for key, field in FIELD_OF.items() if field in FLAG_OF]
    known = {*(PREFIX + key for key in keys), *OTHER_VARIABLES}
    for name in os.environ:
        if name in in_use or name.upper() in known:
            continue
        prefix, *words = re.split("[_-]+", re.sub("^LOOK[_-]", "LOOK", name.upper()))
        if SequenceMatcher(None, f"{prefix}_", PREFIX).ratio() < MIN_PREFIX_LIKENESS:
            continue
        meant = get_close_matches("_".join(words), keys, 1, MIN_LIKENESS)
        is_key = bool(SECRET_WORDS & set(words)) and set(words) <= {*SECRET_WORDS, "API", "FILE"}
        if meant or is_key:
            advice = PREFIX + ("API_KEY" if is_key else meant[0])
            raise OptionError(f"{name}: no such variable; did you mean {advice}?")


class ConfigurationFile:
    """A YAML file's values by field, and the line of each. They stay text, for pydantic to type."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._lines: dict[Place, int] = {}
        # The names of those that it reads.
        self.variables: set[str] = set()
        self._refuse_invisible(text)
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may be a key.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise OptionError(f"{path}:{line}: {error.problem}") from None
        except yaml.YAMLError as error:
            raise OptionError(f"{path}: {error}") from None
        if root and not isinstance(root, yaml.MappingNode):
            raise OptionError(f"{path}:1: expected keys and values, such as `port: 8000`")
        self._anchored_at = {
            event.start_mark.index
            for event in yaml.parse(text, yaml.SafeLoader)
            if isinstance(event, yaml.CollectionStartEvent) and event.anchor and event.start_mark
        }
        try:
            self.values: dict[str, Any] = self._mapping(root, ()) if root else {}
        except RecursionError:
            raise OptionError(f"{path}: an anchor is used inside itself") from None
        for field, value in self.values.items():
            if field in REPEATABLE:
                self.values[field] = value if isinstance(value, list) else [value]

    def describe(self, place: Place) -> str:
        """The file, line and key of a value, or of the nearest one around it."""
        while place not in self._lines:
            place = place[:-1]
        key = next(part for part in reversed(place) if isinstance(part, str))
        return f"{self._path}:{self._lines[place]}: {key}"

    def _refuse_invisible(self, text: str) -> None:
        for number, line in enumerate(text.split("\n"), 1):
            if found := INVISIBLE.search(QUOTED_OR_COMMENT.sub("", line)):
                raise OptionError(
                    f"{self._path}:{number}: it has a non-breaking or invisible space "
                    f"(U+{ord(found[0]):04X}); type an ordinary one"
                )

    def _entries(self, node: yaml.Node, place: Place) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Each key's two nodes. A mapping's own outrank those of `<<`, and there the first wins."""
        if not isinstance(node, yaml.MappingNode):
            line = node.start_mark.line + 1
            raise OptionError(f"{self._path}:{line}: `<<` takes keys and values, as `<<: *name`")
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key_node, value_node in node.value:
            if key_node.tag == MERGE_TAG:
                is_list = isinstance(value_node, yaml.SequenceNode)
                for each in value_node.value if is_list else [value_node]:
                    merged = self._entries(each, place) | merged
                continue
            key = str(key_node.value)
            key = key if _holds_names(place) else key.replace("-", "_")
            key = key if place else FIELD_OF.get(key, key)
            if key in own:
                line, kind = key_node.start_mark.line + 1, "name" if _holds_names(place) else "key"
                raise OptionError(f"{self._path}:{line}: {key}: the {kind} is given twice")
            own[key] = key_node, value_node
        return merged | own

    def _mapping(self, node: yaml.Node, place: Place) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, (key_node, value_node) in self._entries(node, place).items():
            self._lines[(*place, key)] = key_node.start_mark.line + 1
            if not place and key not in FIELD_OF:
                if value_node.start_mark.index in self._anchored_at:  # As `defaults: &defaults`.
                    continue
                advice = "".join(
                    f"; did you mean {each}?" for each in get_close_matches(key, FIELD_OF, 1)
                )
                raise OptionError(f"{self.describe((key,))}: no such key{advice}")
            # A key with no value is unset. That must not happen to the API key by accident.
            if not value_node.tag.endswith(":null"):
                values[key] = self._value(value_node, (*place, key))
            elif _holds_names(place):
                missing = NEEDED.get(str(place[-1]), "points")
                raise OptionError(
                    f"{self.describe((*place, key))}: it is empty; give it {missing}, indented "
                    "under it, or remove it"
                )
            elif key == "api_key":
                values[key] = ""
        return values

    def _value(self, node: yaml.Node, place: Place) -> object:
        self._lines.setdefault(place, node.start_mark.line + 1)
        if node.tag.startswith("!"):  # As Home Assistant's `!secret NAME`.
            raise OptionError(f"{self.describe(place)}: tags are not read; a variable is ${{NAME}}")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(each, (*place, index)) for index, each in enumerate(node.value)]
        return self._expanded(node.value, place)

    def _expanded(self, text: str, place: Place) -> str:
        where, done, end = self.describe(place), "", 0
        if BARE_VARIABLE.search(text):
            raise OptionError(
                f"{where}: a variable is written ${{NAME}}, with braces; in a URL, a `$` is %24"
            )
        for match in VARIABLE.finditer(text):
            done, end, name = done + text[end : match.start()], match.end(), match[2]
            if match[1]:
                done += match[0][1:]
            elif not name:
                raise OptionError(f"{where}: expected ${{NAME}}, or $${{ for the text")
            elif name not in os.environ:
                raise OptionError(f"{where}: the variable {name} is not set")
            else:
                self.variables.add(name)
                done += _escaped(os.environ[name], done, text[end:])
        return done + text[end:]


def _holds_names(place: Place) -> bool:
    """Whether the keys there are the user's own names, and not those of settings."""
    match place:
        case ("cameras" | "alerts",) | ("notify", "webhooks") | ("cameras", _, "zones" | "lines"):
            return True
    return False


def _escaped(value: str, before: str, after: str) -> str:
    """A variable's value, encoded so that all of it stays in its part of a URL."""
    if BEFORE_LOGIN.fullmatch(before) and AFTER_LOGIN.match(after):
        return quote(value, safe="")
    if BEFORE_PARAMETER.fullmatch(before):
        return quote(value, safe=PLAIN_IN_PARAMETER)
    return value.replace("#", "%23") if "://" in before else value
