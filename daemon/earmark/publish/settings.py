"""The `[webhook]` and `[zeromq]` tables."""

import re
from typing import Annotated

from pydantic import AfterValidator, HttpUrl, SecretStr

from earmark.common.settings import CommaSeparated, Labels, Port, Section, Words, one_of
from earmark.events import EVENT_TYPES


def _curve_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    for number, key in enumerate(keys, 1):
        if not re.fullmatch(r"[\w.:+=^!/*?&<>()\[\]{}@%$#-]{40}", key):
            raise ValueError(f"key {number} must be 40 Z85 characters, as `earmark keys` makes them")
    return keys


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
