"""Publishes this replica's events on NATS, and receives the others'."""

import asyncio
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import NoReturn

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from prometheus_client import Counter
from pydantic import ValidationError

from earmark.cluster.connection import LARGEST_PAYLOAD_BYTES, TIMEOUT_SECONDS
from earmark.cluster.mirror import Mirror
from earmark.cluster.names import Names, sender
from earmark.errors import StreamRefusedError
from earmark.events import EVENT, EVENT_TYPES, End, Event
from earmark.http.services import Services
from earmark.live.runner import check_id

QUEUE_LIMIT = 4096

_UNSENT = Counter("earmark_cluster_events_unsent", "Events that were not published because NATS was down or slow")
MOST_FOLLOWED = 500
"""Streams whose updates are relayed. They share a thread with this replica's own audio."""


def payload(event: Event, text: str) -> bytes:
    """The `end` of a very long stream loses its oldest segments until it fits in a message."""
    data = text.encode()
    while len(data) > LARGEST_PAYLOAD_BYTES and isinstance(event, End) and event.segments:
        event = event.model_copy(update={"segments": event.segments[len(event.segments) // 4 + 1 :]})
        data = event.model_dump_json().encode()
    return data


class Outbox:
    """Events are news, so none is kept for a later connection. The streams' records make up for them."""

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
                await client.flush(TIMEOUT_SECONDS)
                if not self._queue:
                    self.is_empty.set()
        finally:
            self._is_sending = False
            _UNSENT.inc(len(self._queue))
            self._queue.clear()
            self.is_empty.set()


class Inbox:
    """Updates are nearly all of the traffic, so they come only when wanted."""

    def __init__(self, names: Names, services: Services, mirror: Mirror) -> None:
        self._names, self._services, self._mirror = names, services, mirror
        self._arrived: list[tuple[str, Event, str]] = []
        self._may_want_others = asyncio.Event()

    def receive(self, replica: str, data: bytes) -> None:
        try:
            event = EVENT.validate_json(data)
        except ValidationError:  # A later release's.
            return
        if event.at and event.at.tzinfo:
            if not self._arrived:
                asyncio.get_running_loop().call_soon(self.deliver)
            self._arrived.append((replica, event, data.decode()))

    def reconsider(self) -> None:
        self._may_want_others.set()

    async def subscribe(self, client: Client) -> None:
        for kind in set(EVENT_TYPES) - {"update"}:
            await self._subscribe(client, kind)

    async def follow_updates(self, client: Client) -> NoReturn:
        following: dict[str | None, Subscription] = {}
        while True:
            self._may_want_others.clear()
            wanted = self.wanted()
            for stream in wanted - following.keys():
                following[stream] = await self._subscribe(client, "update", stream)
            for stream in following.keys() - wanted:
                await following.pop(stream).unsubscribe()
            await self._may_want_others.wait()

    def wanted(self) -> set[str | None]:
        """The streams whose updates to fetch. None stands for all."""
        followed = self._services.hub.followed("update")
        if None in followed and self._mirror.open_streams <= MOST_FOLLOWED:
            return {None}
        return set(islice(filter(self._may_be_elsewhere, followed), MOST_FOLLOWED))

    def _may_be_elsewhere(self, stream: str | None) -> bool:
        with suppress(StreamRefusedError):
            check_id(stream or "")
            return not self._services.runner.feed(stream or "")
        return False

    async def _subscribe(self, client: Client, kind: str, stream: str | None = None) -> Subscription:
        return await client.subscribe(
            self._names.events(kind, stream), cb=self._receive, pending_msgs_limit=QUEUE_LIMIT
        )

    async def _receive(self, message: Msg) -> None:
        if (replica := sender(message.subject)) != self._names.replica:
            self.receive(replica, message.data)

    def deliver(self) -> None:
        """nats-py deals messages out to a task for each subscription. Once they have run, restore the order."""
        arrived, self._arrived = self._arrived, []
        for replica, event, text in sorted(arrived, key=lambda item: (item[1].at, item[1].seq)):
            self._mirror.receive(replica, event, text)
