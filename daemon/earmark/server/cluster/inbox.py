"""Receives the other replicas' events. Updates are nearly all of the traffic, so they come only when wanted."""

import asyncio
from contextlib import suppress
from itertools import islice
from typing import NoReturn

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from pydantic import ValidationError

from earmark.errors import StreamRefusedError
from earmark.events import EVENT, EVENT_TYPES, Event
from earmark.server.cluster.mirror import Mirror
from earmark.server.cluster.names import Names, sender
from earmark.server.runner import check_id
from earmark.server.services import Services

MOST_FOLLOWED = 500
"""Streams whose updates are relayed. They share a thread with this replica's own audio."""
_QUEUE_LIMIT = 4096


class Inbox:
    def __init__(self, names: Names, services: Services, mirror: Mirror) -> None:
        self._names, self._services, self._mirror = names, services, mirror
        self._arrived: list[tuple[str, Event, str]] = []
        self._may_want_others = asyncio.Event()

    def hear(self, replica: str, data: bytes) -> None:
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
            self._names.events(kind, stream), cb=self._receive, pending_msgs_limit=_QUEUE_LIMIT
        )

    async def _receive(self, message: Msg) -> None:
        if (replica := sender(message.subject)) != self._names.replica:
            self.hear(replica, message.data)

    def deliver(self) -> None:
        """nats-py deals messages out to a task for each subscription. Once they have run, restore the order."""
        arrived, self._arrived = self._arrived, []
        for replica, event, text in sorted(arrived, key=lambda item: (item[1].at, item[1].seq)):
            self._mirror.hear(replica, event, text)
