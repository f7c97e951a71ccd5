"""Where frames come from: a file, a local camera's number, or a URL."""

import os
import re
from pathlib import Path

from lookonce_models.errors import OptionError
from lookonce_models.video.certificates import read_trust

Location = Path | int | str

SECONDS_UNTIL_STALLED = 8.0
# At a URL's end, this names the certificate to trust.
TRUST = "#trust="
WITH_TLS = ("rtsps", "https")
# Such a file is taken for a video even if it is damaged or missing.
SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".wmv", ".ts", ".mts",
    ".m2ts", ".flv", ".3gp", ".h264", ".264", ".h265", ".265", ".hevc",
)  # fmt: skip
DEVICE = re.compile(r"/dev/(video\d+|v4l/.+)")
# A login without its `rtsp://`, which would otherwise be printed as a file's name.
LOGIN = re.compile(r"[^/\\]*:.*@")
ADDRESS = re.compile(r"\d+(\.\d+){3}([:/]|$)|[\w.-]+:\d+/|(rtsps?|https?)(:/|//)")
NEEDS_SCHEME = "a camera's URL begins with its scheme, such as rtsp://"


def locate(source: str | int | Path) -> Location:
    """Read a source as a user writes it. A device's path stays text, like a URL."""
    if not isinstance(source, str) or "://" in source or DEVICE.fullmatch(source):
        return source
    if os.path.exists(source):  # noqa: PTH110 (Path's raises for a long name)
        return Path(source)
    if LOGIN.match(source) or ADDRESS.match(source):
        raise OptionError(NEEDS_SCHEME)
    return int(source) if source.isdecimal() else Path(source)


def scheme_of(location: object) -> str:
    """Empty unless it is a URL."""
    scheme, separator, _ = location.partition("://") if isinstance(location, str) else ("", "", "")
    return scheme.lower() if separator else ""


def split_trust(location: str) -> tuple[str, str | None]:
    """The URL to ask, and the SHA-256 of the certificate that it trusts, if it names one."""
    url, _, trust = location.partition(TRUST)
    if "#" in url and scheme_of(url) in ("http", "https"):  # The rest would never be sent.
        raise OptionError("a `#` in a URL is written %23")
    return url, read_trust(trust) if trust else None


def public_name(location: Location) -> str:
    """A name that is safe to show. Cameras keep passwords in any part of a URL but its host."""
    if isinstance(location, str) and "://" in location:
        scheme, _, rest = location.partition("://")
        [authority, *_] = re.split("[/?#;]", rest)
        # With an `@` further on, what looks like the host may be the start of a password.
        host = "" if "@" in rest[len(authority) :] else authority.rpartition("@")[2]
        return f"{scheme}://{host}"
    return f"camera {location}" if isinstance(location, int) else str(location)
