"""What an operator can set for the receivers of events."""

from pydantic import BaseModel, Field

from lookonce_server.cameras.settings import HttpUrl, MqttUrl


class NotifySettings(BaseModel, frozen=True, extra="forbid"):
    webhook: HttpUrl | None = Field(None, repr=False)
    mqtt: MqttUrl | None = Field(None, repr=False)
    # Servers that share a broker need one each.
    topic: str = Field("lookonce", pattern=r"^[A-Za-z0-9_-]+$")
