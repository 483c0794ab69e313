"""The `[webhook]`, `[zeromq]` and `[mqtt]` tables."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, AnyUrl, HttpUrl, SecretStr, UrlConstraints, model_validator

from earmark.common.settings import CommaSeparated, Folder, Labels, Port, Section, Words, one_of
from earmark.events import EVENT_TYPES


def _curve_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    for number, key in enumerate(keys, 1):
        if not re.fullmatch(r"[\w.:+=^!/*?&<>()\[\]{}@%$#-]{40}", key):
            raise ValueError(f"key {number} must be 40 Z85 characters, as `earmark keys` makes them")
    return keys


def _topic(topic: str) -> str:
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*/?", topic):
        raise ValueError(f"must be a topic without wildcards or spaces, such as home/earmark, not {topic!r}")
    return topic.rstrip("/")


class WebhookSettings(Section, frozen=True):
    urls: CommaSeparated[tuple[HttpUrl, ...]] = ()
    secret: SecretStr | None = None
    types: Annotated[Labels, one_of(tuple(kind for kind in EVENT_TYPES if kind != "update"))] = ("decision",)


class ZeroMQSettings(Section, frozen=True):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Port | None = None
    secret_key: SecretStr | None = None
    client_keys: Annotated[Words, AfterValidator(_curve_keys)] = ()


class MqttSettings(Section, frozen=True):
    url: Annotated[AnyUrl, UrlConstraints(allowed_schemes=["mqtt", "mqtts"], host_required=True)] | None = None
    username: str | None = None
    password: SecretStr | None = None
    authority: Folder | None = None
    topic: Annotated[str, AfterValidator(_topic)] = "earmark"
    discovery: bool = True
    discovery_topic: Annotated[str, AfterValidator(_topic)] = "homeassistant"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.url and (self.url.username or self.url.password or (self.url.path or "").strip("/")):
            raise ValueError("the url names only the broker; give `username`, `password` and `topic` apart")
        if self.url and self.authority and self.url.scheme != "mqtts":
            raise ValueError("`authority` is for TLS, so the url must begin with mqtts://")
        if self.password and not self.username:
            raise ValueError("a `password` needs a `username`")
        return self
