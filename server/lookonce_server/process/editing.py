"""Change a camera's shapes in the configuration file, and leave every other byte as it is.

The parser says where each value lies. Writing the whole document anew would move its comments.
"""

import codecs
import math
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from typing_extensions import override

from lookonce_models.errors import ConflictError
from lookonce_models.utils.files import replacing

ALIAS = "!alias"


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


class _Loader(yaml.SafeLoader):
    """An alias stays a node of its own, and is not replaced by what it names."""

    @override
    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()  # type: ignore[no-untyped-call]
        if alias.anchor not in self.anchors:
            raise ConflictError(f"others share these shapes as *{alias.anchor}; edit the file")
        return yaml.ScalarNode(ALIAS, alias.anchor, alias.start_mark, alias.end_mark)


def with_shapes(text: str, camera: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """`old` and `new` have the camera's `zones` and `lines`, as plain values."""
    text = text if text.endswith("\n") else f"{text}\n"
    try:
        text = _edited(text, [*_as_mapping(text, camera)])
        _, key, node = _find(text, camera)
        indent = " " * (_indent_of(node) - key.start_mark.column)
        text = _edited(text, [*_update(text, node, old, new, indent)])
        yaml.compose(text, _Loader)  # An anchor may have gone with a shape.
    except yaml.YAMLError:
        raise ConflictError(f"camera {camera} has an unusual layout; edit the file") from None
    return text


def replace_text(path: Path, text: str) -> None:
    """In one step. The file keeps its mode, its owner, its line endings and any link to it."""
    path = path.resolve()
    old, status = path.read_bytes(), path.stat()
    encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
    with replacing(path) as draft:
        with draft.open("w", encoding=encoding, newline="\r\n" if b"\r\n" in old else "\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(path, draft)
        with suppress(PermissionError, AttributeError):  # Windows has no `chown`.
            os.chown(draft, status.st_uid, status.st_gid)


def _find(text: str, camera: str) -> tuple[Any, Any, Any]:
    """The nodes of all the cameras, of this one's name, and of its settings."""
    try:
        _, cameras = _entries(yaml.compose(text, _Loader))["cameras"]
        return cameras, *_entries(cameras)[camera]
    except KeyError:
        raise ConflictError(f"camera {camera} comes from an anchor; edit the file") from None


def _as_mapping(text: str, camera: str) -> Iterator[_Edit]:
    """Make room for keys, if the camera is only a URL or an alias."""
    cameras, key, node = _find(text, camera)
    if isinstance(node, yaml.ScalarNode):
        start, end = node.start_mark.index, node.end_mark.index
        entry = f"{'<<' if node.tag == ALIAS else 'url'}: {text[start:end]}"
        if cameras.flow_style:
            yield _Edit(start, end, f"{{{entry}}}")
        else:
            indent = " " * (key.start_mark.column + 2)
            yield _Edit(len(text[:start].rstrip(" \n")), end, f"\n{indent}{entry}")


def _update(
    text: str, node: Any, old: Mapping[str, Any], new: Mapping[str, Any], step: str
) -> Iterator[_Edit]:
    """Edit a mapping's entries that differ. `step` is one level of indentation."""
    entries, gone = _entries(node), old.keys() - new.keys()
    # In braces, a new entry brings the comma that parts it from the last one that stays.
    kept = [inner for key, inner in node.value if not (node.flow_style and key.value in gone)]
    end = _end_of(text, kept[-1])
    for name, value in new.items():
        if value == old.get(name):
            continue
        if name not in entries and node.flow_style:
            yield _Edit(end, end, f", {_written(name, value)}")
        elif name not in entries:
            indent, after = " " * _indent_of(node), _next_line(text, end)
            yield _Edit(after, after, _as_lines(name, value, indent, step))
        else:
            key, inner = entries[name]
            if _can_update(inner, old[name], value):
                yield from _update(text, inner, old[name], value, step)
            else:
                yield _Edit(key.start_mark.index, _end_of(text, inner), _written(name, value))
    ends = [*(key.start_mark.index for key, _ in node.value[1:]), node.end_mark.index - 1]
    for (key, inner), next_start in zip(node.value, ends, strict=True):
        start = key.start_mark.index
        if key.value in gone and node.flow_style:
            yield _Edit(start, next_start, "")
        elif key.value in gone:
            yield _Edit(start - key.start_mark.column, _next_line(text, _end_of(text, inner)), "")


def _as_lines(name: str, value: object, indent: str, step: str) -> str:
    if not (isinstance(value, dict) and value and name in ("zones", "lines")):
        return f"{indent}{_written(name, value)}\n"
    shapes = (f"{indent}{step}{_written(*shape)}\n" for shape in value.items())
    return f"{indent}{name}:\n{''.join(shapes)}"


def _written(name: str, value: object) -> str:
    entry = yaml.safe_dump(
        {name: value}, default_flow_style=True, allow_unicode=True, sort_keys=False, width=math.inf
    )
    return entry.strip()[1:-1]


def _can_update(node: Any, old: object, new: object) -> bool:
    """Whether it can be edited entry by entry. What `<<` brings cannot be taken out."""
    if not (isinstance(old, dict) and isinstance(new, dict) and (own := _entries(node).keys())):
        return False
    if gone := old.keys() - new.keys():
        return own == old.keys() and not (node.flow_style and own == gone)
    return True


def _entries(node: Any) -> dict[str, tuple[Any, Any]]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return {key.value: (key, value) for key, value in pairs}


def _indent_of(mapping: Any) -> int:
    return int(mapping.value[0][0].start_mark.column)


def _end_of(text: str, node: Any) -> int:
    """A block's own end lies after the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return len(text[: node.end_mark.index].rstrip())


def _next_line(text: str, index: int) -> int:
    return text.index("\n", index) + 1


def _edited(text: str, edits: list[_Edit]) -> str:
    # Of two insertions at one place, the deeper belongs to the block that ends there.
    edits.sort(key=lambda edit: (edit.start, edit.end, len(edit.text.lstrip()) - len(edit.text)))
    for start, end, new in reversed(edits):
        text = text[:start] + new + text[end:]
    return text
