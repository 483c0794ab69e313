"""Asks a stream's own replica for its record, since the mirror may lag or have missed something."""

import asyncio
from contextlib import suppress

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import NoRespondersError

from earmark.cluster.connection import NATS_ERRORS, cause
from earmark.cluster.mirror import Mirror
from earmark.cluster.names import Names
from earmark.cluster.peers import SETTLING_SECONDS, Peers
from earmark.cluster.relay import Inbox, Outbox
from earmark.cluster.stream_records import StreamRecords, events_in
from earmark.errors import ClusterError

_ANSWER_SECONDS = 1.5
"""Less than a dialplan waits."""


class Queries:
    def __init__(
        self, names: Names, records: StreamRecords, outbox: Outbox, inbox: Inbox, mirror: Mirror, peers: Peers
    ) -> None:
        self._names, self._records, self._inbox, self._mirror, self._peers = names, records, inbox, mirror, peers
        self._outbox, self._client = outbox, Client()

    async def subscribe(self, client: Client) -> None:
        self._client = client
        await client.subscribe(self._names.service("records"), cb=self._serve)

    async def catch_up(self, stream: str, *, is_known: bool) -> None:
        replica = self._mirror.origin(stream) if is_known else None
        if is_known and not replica:
            return
        try:
            if not (replica and await self._fetch(replica, stream)):
                await self._until_peers_are_known()
                await asyncio.gather(*(self._fetch(one, stream) for one in self._peers.alive if replica in (one, None)))
        except NATS_ERRORS as error:
            raise ClusterError(f"the other replicas cannot be asked ({cause(error)}); try again") from None

    async def _fetch(self, replica: str, stream: str) -> bool:
        """False if that replica is gone. Then the mirror has all that will ever be known."""
        self._check_connection()
        if self._peers.is_gone(replica):
            return False
        with suppress(NoRespondersError):
            reply = await self._client.request(
                self._names.service("records", replica), stream.encode(), _ANSWER_SECONDS
            )
            for event in events_in(reply.data):
                self._inbox.receive(replica, event)
            self._inbox.deliver()
            return True
        return False

    async def _until_peers_are_known(self) -> None:
        """When NATS comes back, the others reconnect a moment apart."""
        self._check_connection()
        async with asyncio.timeout(SETTLING_SECONDS + _ANSWER_SECONDS):
            await self._peers.are_known.wait()

    def _check_connection(self) -> None:
        if not self._client.is_connected:
            raise ConnectionError("no connection to NATS")

    async def _serve(self, request: Msg) -> None:
        await self._outbox.hand_over(self._client)  # A record that overtook them would cost subscribers their order.
        await request.respond(self._records.record_of(request.data.decode()))
