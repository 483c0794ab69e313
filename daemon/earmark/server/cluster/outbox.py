"""Publishes this replica's events on NATS."""

import asyncio
from collections import deque
from typing import NoReturn

from nats.aio.client import Client
from prometheus_client import Counter

from earmark.events import End, Event
from earmark.server.cluster.link import LARGEST_PAYLOAD_BYTES, PATIENCE_SECONDS
from earmark.server.cluster.names import Names

QUEUE_LIMIT = 4096

_UNSENT = Counter("earmark_cluster_events_unsent", "Events that were not published because NATS was down or slow")


def payload(event: Event, text: str) -> bytes:
    """The `end` of a very long stream loses its oldest segments until it fits in a message."""
    data = text.encode()
    while len(data) > LARGEST_PAYLOAD_BYTES and isinstance(event, End) and event.segments:
        event = event.model_copy(update={"segments": event.segments[len(event.segments) // 4 + 1 :]})
        data = event.model_dump_json().encode()
    return data


class Outbox:
    """Events are news, so none is kept for a later connection. The ledger makes up for them."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._queue: deque[tuple[str, bytes]] = deque()
        self._has_events = asyncio.Event()
        self._is_sending = False
        self.is_empty = asyncio.Event()
        self.is_empty.set()

    def offer(self, event: Event, data: bytes) -> None:
        """Updates may fill only half of the queue."""
        if not self._is_sending or len(self._queue) >= (QUEUE_LIMIT // 2 if event.type == "update" else QUEUE_LIMIT):
            _UNSENT.inc()
            return
        self._queue.append((self._names.event(event.type, event.stream), data))
        self._has_events.set()
        self.is_empty.clear()

    async def hand_over(self, client: Client) -> None:
        """Whatever is sent after this comes after the events so far."""
        while self._queue:
            await client.publish(*self._queue.popleft())

    async def send(self, client: Client) -> NoReturn:
        self._is_sending = True
        try:
            while True:
                await self._has_events.wait()
                self._has_events.clear()
                await self.hand_over(client)
                await client.flush(PATIENCE_SECONDS)
                if not self._queue:
                    self.is_empty.set()
        finally:
            self._is_sending = False
            _UNSENT.inc(len(self._queue))
            self._queue.clear()
            self.is_empty.set()
