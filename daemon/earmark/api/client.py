"""Subscribes to a running daemon."""

import asyncio
import logging
import random
import ssl
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from http import HTTPStatus

from websockets.asyncio import client as asyncio_client
from websockets.http11 import Response
from websockets.sync import client as sync_client

from earmark.api.address import DEFAULT_URL, Address
from earmark.common.backoff import Backoff
from earmark.errors import DaemonError, DaemonRefusedError
from earmark.events import EVENT, TIME_HEADER, Event, Update

log = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 5
_OVERLAP = timedelta(minutes=2)
"""Events are not quite in the order of their times: replicas' clocks differ, and restored ends are dated back."""


def subscribe(
    url: str = DEFAULT_URL,
    *,
    stream: str | None = None,
    types: Iterable[str] = (),
    token: str | None = None,
    tls: ssl.SSLContext | None = None,
    reconnect: bool = False,
) -> Iterator[Event]:
    """The daemon's events, until it stops. Raises `DaemonError` if the connection fails or is lost.

    With `reconnect`, it outlasts both once it has connected, and gives the latest of what each stream said meanwhile.
    For an https URL, `tls` says whom to trust. By default, the system's authorities.
    """
    following = _Subscription(address := Address(url, token, tls), stream, types, reconnects=reconnect)
    while True:
        with following.attempt(), sync_client.connect(following.url, **address.websocket_options) as socket:
            following.begin(socket.response)
            yield from filter(following.is_new, map(EVENT.validate_json, socket))
        if not reconnect:
            return
        time.sleep(following.next_wait())


async def subscribe_async(
    url: str = DEFAULT_URL,
    *,
    stream: str | None = None,
    types: Iterable[str] = (),
    token: str | None = None,
    tls: ssl.SSLContext | None = None,
    reconnect: bool = False,
) -> AsyncIterator[Event]:
    """`subscribe`, for asyncio."""
    following = _Subscription(address := Address(url, token, tls), stream, types, reconnects=reconnect)
    while True:
        with following.attempt():
            async with asyncio_client.connect(following.url, **address.websocket_options) as socket:
                following.begin(socket.response)
                async for message in socket:
                    if following.is_new(event := EVENT.validate_json(message)):
                        yield event
        if not reconnect:
            return
        await asyncio.sleep(following.next_wait())


class _Subscription:
    """What has been read, so that a new connection neither misses nor repeats it. Its times are the daemon's."""

    def __init__(self, address: Address, stream: str | None, types: Iterable[str], *, reconnects: bool) -> None:
        self._address, self._reconnects = address, reconnects
        self._filters = {"stream": stream, "types": types if isinstance(types, str) else ",".join(types)}
        self._since: datetime | None = None
        """All that came before it has been read."""
        self._seen: dict[tuple[str, int, datetime], None] = {}
        self._backoff, self._fault = Backoff(_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS), ""

    @property
    def url(self) -> str:
        return self._address.websocket("/v1/events", self._filters | {"since": self._since and self._since.isoformat()})

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            with self._address.explained():
                yield
        except DaemonError as error:
            is_final = isinstance(error, DaemonRefusedError) and error.status < HTTPStatus.INTERNAL_SERVER_ERROR
            if is_final or not self._since:
                raise
            if str(error) != self._fault:
                log.warning("%s; trying again", error)
            self._fault = str(error)

    def begin(self, response: Response | None) -> None:
        if self._reconnects:
            if not (response and TIME_HEADER in response.headers):
                raise DaemonError(f"{self._address.url} cannot resume a subscription; upgrade it")
            self._began_at = datetime.fromisoformat(response.headers[TIME_HEADER])
            self._is_resumed, self._since = bool(self._since), self._since or self._began_at
            self._backoff.reset()
            self._fault = ""

    def is_new(self, event: Event) -> bool:
        if not (self._since and event.at):
            return True
        is_live = event.at >= self._began_at
        if is_live:
            self._since = max(self._since, event.at - _OVERLAP)
        if isinstance(event, Update):
            return is_live or not self._is_resumed
        while self._seen and (oldest := next(iter(self._seen)))[2] < self._since:
            del self._seen[oldest]
        if (key := (event.stream, event.seq, event.at)) in self._seen:
            return False
        self._seen[key] = None
        return True

    def next_wait(self) -> float:
        """Uneven, so that a daemon's subscribers do not all come back at once."""
        return self._backoff.next_wait() * random.uniform(0.5, 1)
