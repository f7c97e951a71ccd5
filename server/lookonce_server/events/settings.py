"""What an operator can set for the receivers of events."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from lookonce_client.options import Name
from lookonce_client.results import Event, EventType
from lookonce_server.cameras.settings import HttpUrl, MqttUrl

ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


def _base_of_links(url: str) -> str:
    if "?" in url or "@" in url.split("/")[2]:
        raise ValueError("every receiver is shown this URL, so it has no login and no `?`")
    return url.rstrip("/")


class Filter(BaseModel, frozen=True, extra="forbid"):
    """No cameras, or no types, means all."""

    cameras: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    types: Annotated[tuple[EventType, ...], ONE_OR_MORE] = ()

    def has_camera(self, name: str | None) -> bool:
        """An event of no camera, as the store's are, concerns them all."""
        return not self.cameras or name is None or name in self.cameras

    def has_type(self, name: EventType) -> bool:
        return not self.types or name in self.types

    def passes(self, event: Event) -> bool:
        return self.has_camera(event.camera) and self.has_type(event.type)


class ReceiverSettings(Filter, frozen=True):
    url: str = Field(repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, given: object) -> object:
        return {"url": given} if isinstance(given, str) else given


class WebhookSettings(ReceiverSettings, frozen=True):
    url: HttpUrl = Field(repr=False)


class MqttSettings(ReceiverSettings, frozen=True):
    url: MqttUrl = Field(repr=False)


class NotifySettings(BaseModel, frozen=True, extra="forbid"):
    webhook: WebhookSettings | None = None
    webhooks: dict[Name, WebhookSettings] = {}
    mqtt: MqttSettings | None = None
    # Servers that share a broker need one each.
    topic: str = Field("lookonce", pattern=r"^[A-Za-z0-9_-]+$")
    # This server, as the receivers reach it.
    public_url: Annotated[HttpUrl, AfterValidator(_base_of_links)] | None = None

    @property
    def receivers(self) -> dict[str, ReceiverSettings]:
        """By their keys in the file, which also name their cursors and their metrics."""
        named = {f"webhooks.{name}": each for name, each in self.webhooks.items()}
        every = {"webhook": self.webhook, **named, "mqtt": self.mqtt}
        return {name: each for name, each in every.items() if each}
