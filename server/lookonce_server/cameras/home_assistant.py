"""Describe a camera's counts in the form of Home Assistant's MQTT discovery."""

import json
import re
from collections.abc import Iterator

from lookonce_server.cameras.settings import CameraSettings


def entities(
    topic: str, camera: str, settings: CameraSettings
) -> Iterator[tuple[str, dict[str, object]]]:
    """Each entity's discovery topic and payload."""
    state, device = f"{topic}/{camera}/state", f"{topic}_{_slug(camera)}"
    server_is_up = {"topic": f"{topic}/status"}
    camera_is_up = {
        "topic": state,
        "value_template": "{{ 'online' if value_json.up else 'offline' }}",
    }

    def entity(
        kind: str, key: str, name: str, value: str, **more: object
    ) -> tuple[str, dict[str, object]]:
        return f"homeassistant/{kind}/{device}/{key}/config", {
            "name": name,
            "unique_id": f"{device}_{key}",
            "state_topic": state,
            "value_template": "{{ " + value + " }}",
            "availability": [server_is_up],
            "device": {"identifiers": [device], "name": camera, "manufacturer": "lookonce"},
            **more,
        }

    yield entity(
        "binary_sensor",
        "up",
        "Connection",
        "'ON' if value_json.up else 'OFF'",
        device_class="connectivity",
    )
    only_while_up = {"availability": [server_is_up, camera_is_up], "availability_mode": "all"}
    for zone in settings.zones:
        key, value = f"zone_{_slug(zone)}", f"value_json.zones[{_quoted(zone)}].values() | sum"
        yield entity("sensor", key, zone, value, state_class="measurement", **only_while_up)
    for line in settings.lines:
        for way in ("in", "out"):
            value = f"value_json.lines[{_quoted(line)}]['{way}']"
            yield entity(
                "sensor",
                f"line_{_slug(line)}_{way}",
                f"{line} {way}",
                value,
                state_class="total_increasing",
            )


def _slug(name: str) -> str:
    """Ids may hold only ASCII letters, digits, `_` and `-`. Different names keep different ids."""
    return re.sub("[^A-Za-z0-9_]", lambda found: f"-{ord(found[0]):x}-", name)


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
