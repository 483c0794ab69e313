"""Describes each source to Home Assistant, as a device with a sensor for each result."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from earmark.publish.settings import MqttSettings

_VERSION = version("earmark")


def entities(
    settings: MqttSettings, source: str, state_topic: str, status_topic: str, results: Iterable[str]
) -> Iterator[tuple[str, dict[str, object]]]:
    """Each with the topic that it is discovered by."""
    device = _identifier(f"{settings.topic}/{source}")
    shared = {
        "state_topic": state_topic,
        "availability_topic": status_topic,
        "device": {"identifiers": [device], "name": f"Earmark {source}", "sw_version": _VERSION},
        "origin": {"name": "Earmark", "sw_version": _VERSION},
    }

    def entity(component: str, name: str, template: str, **more: str) -> tuple[str, dict[str, object]]:
        own = {"name": name.capitalize(), "unique_id": f"{device}--{component}--{_identifier(name)}"}
        topic = f"{settings.discovery_topic}/{component}/{device}/{_identifier(name)}/config"
        return topic, {**shared, **own, "value_template": template, **more}

    yield entity("binary_sensor", "speech", "{{ 'ON' if value_json.speech else 'OFF' }}", device_class="sound")
    for name in results:
        # Home Assistant shows the text "None" as unknown.
        yield entity("sensor", name, f"{{{{ value_json.results.get({json.dumps(name, ensure_ascii=False)}) }}}}")


def _identifier(name: str) -> str:
    """Of the characters that Home Assistant allows, and different for different names."""
    return re.sub(r"[^A-Za-z0-9/]", lambda letter: f"-{ord(letter[0]):x}-", name).replace("/", "_")
