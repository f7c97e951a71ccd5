"""What an operator can set for a camera."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from lookonce_client.options import StreamQuery
from lookonce_models.errors import OptionError
from lookonce_models.video.certificates import read_trust
from lookonce_models.video.locations import (
    NEEDS_SCHEME,
    SUFFIXES,
    TRUST,
    WITH_TLS,
    Location,
    locate,
    scheme_of,
    split_trust,
)
from lookonce_models.watching.alerts import QueryWithRules

# It becomes part of a route and of MQTT's topics.
CAMERA_NAME = re.compile(r"\w[\w-]{0,63}")


def _camera_name(name: str) -> str:
    if re.search(r"\s", name):
        raise ValueError("a camera's name cannot have a space; use `_` or `-`")
    if not CAMERA_NAME.fullmatch(name):
        raise ValueError("a camera's name has up to 64 letters, digits, `_` and `-`")
    return name


def _url_of(*schemes: str) -> AfterValidator:
    def check(text: str) -> str:
        import httpx  # Every command reads these settings for its flags.

        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:  # Its message might hold a password.
            url = httpx.URL()
        if url.scheme not in schemes or not url.host:
            raise ValueError(f"expected a URL that begins with {schemes[0]}:// or {schemes[1]}://")
        if "#" in text:
            raise ValueError("a `#` in a URL is written %23")
        return text

    return AfterValidator(check)


def _checked_by(check: Callable[[str], str]) -> AfterValidator:
    """Only a `ValueError` gets its line in the file."""

    def validate(text: str) -> str:
        try:
            return check(text)
        except OptionError as error:
            raise ValueError(str(error)) from None

    return AfterValidator(validate)


def _is_like_an_address(path: Path) -> bool:
    """As `10.0.0.5/live`. A video file that is missing now may still come."""
    first, *others = path.parts or [""]
    is_video = path.suffix.lower() in SUFFIXES and not (others and re.search("[.:]", first))
    is_local = is_video or path.is_absolute() or os.path.exists(path)  # noqa: PTH110
    return not is_local and bool(others or re.search("[.:]", first))


def _camera_url(url: str) -> str:
    if isinstance(path := locate(url), Path) and _is_like_an_address(path):
        raise ValueError(f"there is no such file, and {NEEDS_SCHEME}")
    split_trust(url)
    return url


CameraName = Annotated[str, AfterValidator(_camera_name)]
CameraUrl = Annotated[str, Field(min_length=1), _checked_by(_camera_url)]
HttpUrl = Annotated[str, _url_of("http", "https")]
MqttUrl = Annotated[str, _url_of("mqtt", "mqtts")]


class CameraSettings(StreamQuery, frozen=True):
    """One camera. It also takes every option of a stream."""

    url: CameraUrl = Field(repr=False)
    # The SHA-256 of the camera's certificate, which may be given as its file.
    trust: Annotated[str, _checked_by(read_trust)] | None = None
    fps: float = Field(5, ge=0.01, le=120)
    skip_still: bool = True
    # Another lookonce server, which then runs the network.
    server: HttpUrl | None = Field(None, repr=False)
    api_key: str | None = Field(None, repr=False)

    @property
    def location(self) -> Location:
        return locate(
            f"{self.url.partition(TRUST)[0]}{TRUST}{self.trust}" if self.trust else self.url
        )

    def has_source_of(self, other: "CameraSettings") -> bool:
        return (self.location, self.fps) == (other.location, other.fps)

    @model_validator(mode="after")
    def _has_a_certificate_to_trust(self) -> Self:
        if self.trust and scheme_of(self.url) not in WITH_TLS:
            raise ValueError("`trust` needs a URL that begins with rtsps:// or https://")
        return self

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, given: object) -> object:
        given = {"url": given} if isinstance(given, str) else given
        return {**given, "track": True} if isinstance(given, dict) else given


class WatchedCamera(CameraSettings, QueryWithRules, frozen=True):
    """A camera with the alerts that are about it."""
