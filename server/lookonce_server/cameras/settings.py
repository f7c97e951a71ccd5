"""What an operator can set for a camera, and for the receivers of its events."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, model_validator

from lookonce_client.options import StreamQuery

# It becomes part of a route and of MQTT's topics.
CAMERA_NAME = r"^\w[\w-]{0,63}$"
CameraName = Annotated[str, Field(pattern=CAMERA_NAME)]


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


HttpUrl = Annotated[str, _url_of("http", "https")]
MqttUrl = Annotated[str, _url_of("mqtt", "mqtts")]


class CameraSettings(StreamQuery, frozen=True):
    """One camera. It also takes every option of a stream."""

    url: str = Field(min_length=1, repr=False)
    fps: float = Field(5, ge=0.01, le=120)
    skip_still: bool = True
    # Another lookonce server, which then runs the network.
    server: HttpUrl | None = Field(None, repr=False)
    api_key: str | None = Field(None, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, given: object) -> object:
        given = {"url": given} if isinstance(given, str) else given
        return {**given, "track": True} if isinstance(given, dict) else given


class NotifySettings(BaseModel, frozen=True, extra="forbid"):
    webhook: HttpUrl | None = Field(None, repr=False)
    mqtt: MqttUrl | None = Field(None, repr=False)
    # Servers that share a broker need one each.
    topic: str = Field("lookonce", pattern=r"^[A-Za-z0-9_-]+$")
