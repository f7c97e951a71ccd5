"""Where frames come from: a file, a local camera's number, or a URL."""

import re
from pathlib import Path
from urllib.parse import quote

Location = Path | int | str

SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".ts", ".mts",
    ".m2ts", ".flv", ".3gp",
)  # fmt: skip
DEVICE = re.compile(r"/dev/(video\d+|v4l/.+)")
# What follows `user:` is a password if it is no port, and it lasts until the last `@`.
PASSWORD = re.compile(r"(\w+://[^:/?#\[]*:)(?!\d+[/?#])(.*)(?=@)")


def locate(source: str | int | Path) -> Location:
    """Read a source as a user writes it."""
    if not isinstance(source, str):
        return source
    if "://" in source:
        return with_escaped_password(source)
    if DEVICE.fullmatch(source) and Path(source).exists():
        return int(Path(source).resolve().name.removeprefix("video"))
    return int(source) if source.isdecimal() and not Path(source).exists() else Path(source)


def with_escaped_password(url: str) -> str:
    """Let a password hold `/`, `#` and the like as they are."""
    found = PASSWORD.match(url)
    return found[1] + quote(found[2], safe="%") + url[found.end() :] if found else url


def public_name(location: Location) -> str:
    """A name that is safe to show. Cameras keep passwords in any part of a URL but its host."""
    if isinstance(location, str):
        scheme, _, rest = location.partition("://")
        [authority, *_] = re.split("[/?#;]", rest)
        # With an `@` further on, what looks like the host may be the start of a password.
        host = "" if "@" in rest[len(authority) :] else authority.rpartition("@")[2]
        return f"{scheme}://{host}"
    return f"camera {location}" if isinstance(location, int) else str(location)
