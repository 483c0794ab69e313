"""Connections to NATS.

A broken connection is not mended. The replica starts over on a new one, so recovery takes the same path as joining.
"""

import asyncio
import logging
import ssl
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client
from nats.js.errors import APIError

from earmark.errors import SettingsError
from earmark.server.cluster.tasks import race
from earmark.settings import ClusterSettings

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 3
LARGEST_PAYLOAD_BYTES = 512 << 10
"""Half of what a NATS server takes by default."""
TROUBLE = (nats.errors.Error, OSError)
"""What nats-py raises. Timeouts are among them."""


def cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, APIError):
        return error.description or "it is off, or has no quorum"
    return str(error).removeprefix("nats: ") or type(error).__name__


class Link:
    def __init__(self, settings: ClusterSettings) -> None:
        self._urls = [_checked(url.get_secret_value(), number) for number, url in enumerate(settings.nats, 1)]
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file) if settings.ca_file else None
        except OSError as error:
            raise SettingsError(f"cluster.ca_file: {settings.ca_file}: {error.strerror}") from error

    async def use(self, name: str, work: Callable[[Client], Coroutine[Any, Any, None]]) -> None:
        """Connect, and work until that fails. Raises the cause."""
        client, closed = Client(), asyncio.Event()
        faults: list[Exception] = []

        async def on_error(error: Exception) -> None:
            faults[:] = [error]
            log.debug("NATS: %s", cause(error))

        async def on_close() -> None:
            closed.set()

        async def until_closed() -> NoReturn:
            await closed.wait()
            raise client.last_error or nats.errors.ConnectionClosedError

        try:
            await client.connect(
                self._urls,
                name=name,
                tls=self._tls,
                error_cb=on_error,
                closed_cb=on_close,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                pending_size=0,  # `publish` then never waits. Whoever sends much waits for `flush`.
            )
            await race(work(client), until_closed())
        except nats.errors.NoServersError as error:
            raise (faults or [error])[0] from None
        finally:
            with suppress(*TROUBLE):
                await asyncio.wait_for(client.close(), 1)


def _checked(url: str, number: int) -> str:
    """The message leaves the URL out, since it may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0 and parts.path in ("", "/"):
            return url
    raise SettingsError(f"cluster.nats: URL {number} is not like nats://host:4222 or tls://user:password@host:4222")
