"""The retained MQTT messages from which Home Assistant discovers the cameras."""

import json
import re
from collections.abc import Iterator

from lookonce_server.cameras.settings import CameraSettings

EVERY_ENTITY = "homeassistant/+/+/+/config"


def entities(
    topic: str, camera: str, settings: CameraSettings, *, has_pictures: bool
) -> Iterator[tuple[str, str]]:
    """The topic and payload of each of a camera's entities."""
    state, device = f"{topic}/{camera}/state", f"{topic}_{_slug(camera)}"
    server_is_up = _server_is_up(topic)

    def entity(kind: str, key: str, name: str, **more: object) -> tuple[str, str]:
        payload = {
            "name": name,
            "unique_id": f"{device}_{key}",
            "availability": [server_is_up],
            "device": {"identifiers": [device], "name": camera, "manufacturer": "lookonce"},
        }
        return f"homeassistant/{kind}/{device}/{key}/config", json.dumps(payload | more)

    def showing(value: str) -> dict[str, str]:
        return {"state_topic": state, "value_template": "{{ " + value + " }}"}

    is_up = showing("'ON' if value_json.up else 'OFF'")
    yield entity("binary_sensor", "up", "Connection", device_class="connectivity", **is_up)
    camera_is_up = {
        "topic": state,
        "value_template": "{{ 'online' if value_json.up else 'offline' }}",
    }
    for zone in settings.zones:
        yield entity(
            "sensor",
            f"zone_{_slug(zone)}",
            zone,
            state_class="measurement",
            availability=[server_is_up, camera_is_up],
            availability_mode="all",
            **showing(f"value_json.zones[{_quoted(zone)}].values() | sum"),
        )
    for line in settings.lines:
        for way in ("in", "out"):
            yield entity(
                "sensor",
                f"line_{_slug(line)}_{way}",
                f"{line} {way}",
                state_class="total_increasing",
                **showing(f"value_json.lines[{_quoted(line)}]['{way}']"),
            )
    if has_pictures:
        picture = f"{topic}/{camera}/picture"
        yield entity("image", "alert", "Alert", image_topic=picture, content_type="image/jpeg")


def camera_of(topic: str, payload: bytes) -> str | None:
    """Whose entity this is, if the server with that topic announced it."""
    try:
        entity = json.loads(payload)
    except ValueError:
        return None
    match entity:
        case {"availability": [first, *_], "device": {"manufacturer": "lookonce", "name": name}}:
            return str(name) if first == _server_is_up(topic) else None
    return None


def _server_is_up(topic: str) -> dict[str, str]:
    return {"topic": f"{topic}/status"}


def _slug(name: str) -> str:
    """Ids may hold only ASCII letters, digits, `_` and `-`. Different names keep different ids."""
    return re.sub("[^A-Za-z0-9_]", lambda found: f"-{ord(found[0]):x}-", name)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
