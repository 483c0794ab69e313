"""This daemon as one of a cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import NoReturn

from nats.aio.client import Client
from nats.aio.msg import Msg
from pydantic import BaseModel

from earmark.errors import StreamRefusedError
from earmark.events import Event
from earmark.server.app import create_app
from earmark.server.cluster.forwarding import Forwarding
from earmark.server.cluster.inbox import Inbox
from earmark.server.cluster.ledger import Ledger
from earmark.server.cluster.link import PATIENCE_SECONDS, Link, cause
from earmark.server.cluster.mirror import Mirror
from earmark.server.cluster.names import Names, sender
from earmark.server.cluster.outbox import Outbox, payload
from earmark.server.cluster.peers import BEAT_SECONDS, Peers
from earmark.server.cluster.queries import Queries
from earmark.server.cluster.spectra import Spectra
from earmark.server.cluster.tasks import Crew, race, stop
from earmark.server.cluster.voices import Voices
from earmark.server.health import Condition
from earmark.server.services import Cluster, Services

_RETRY_SECONDS = 0.5
_RECOVERED_SECONDS = 6
"""Longer than a request to JetStream may take."""


class _Beat(BaseModel):
    has_room: bool


class Replica(Cluster):
    def __init__(self, services: Services) -> None:
        settings, names = services.settings.cluster, Names(services.settings.cluster.name)
        self._services, self._names, self._link = services, names, Link(settings)
        self._faults: dict[str, str] = {}

        mirror = Mirror(services)
        self._outbox, self._inbox = Outbox(names), Inbox(names, services, mirror)
        self._ledger = Ledger(names, settings.copies, self._inbox.hear)
        self._peers = Peers(names.replica, mirror, self._ledger.reread)
        self._queries = Queries(names, self._ledger, self._outbox, self._inbox, mirror, self._peers)
        self._voices = Voices(names, settings.copies, services.runner.roster.store)

        app = create_app(services)
        app.user_middleware.clear()  # A forwarded request has passed the guard of the replica that took it.
        self._forwarding = Forwarding(names, app, mirror, self._peers)
        self._spectra = Spectra(names, app, mirror, services.hub)
        self.routes = [*self._forwarding.routes, self._spectra]

        services.hub.sinks.append(self._share)
        services.hub.on_subscribers_changed = self._inbox.reconsider
        services.switchboard.on_superseded = self._ledger.supersede
        services.health.set("cluster", Condition(state="starting", message=f"joining as replica {names.replica}"))
        self._running = services.spawn(self._run())

    def has_room(self) -> bool:
        return self._peers.has_room()

    async def catch_up(self, stream: str, *, is_known: bool) -> None:
        await self._queries.catch_up(stream, is_known=is_known)

    def using_voices(self, *, to_change: bool = False) -> AbstractAsyncContextManager[None]:
        return self._voices.in_step(to_change)

    async def leave(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._faults else PATIENCE_SECONDS):
                await self._outbox.is_empty.wait()
                await self._ledger.is_written.wait()
        await stop(self._running)

    def _share(self, event: Event, text: str) -> None:
        data = payload(event, text)
        self._outbox.offer(event, data)
        self._ledger.offer(event, data)

    async def _run(self) -> NoReturn:
        while True:
            try:
                await self._link.use(f"{self._names.cluster} {self._names.replica}", self._take_part)
            except Exception as error:  # Whatever NATS does, calls go on.
                self._faults = {"link": f"no connection to NATS ({cause(error)}), so this replica works alone"}
            self._peers.start_over()
            self._report()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _take_part(self, client: Client) -> None:
        async with Crew() as crew:
            await self._inbox.subscribe(client)
            await self._queries.subscribe(client)
            await self._forwarding.subscribe(client, crew)
            await self._spectra.subscribe(client, crew)
            await client.subscribe(self._names.service("beats", "*"), cb=self._hear_beat)
            self._faults.clear()
            await race(
                self._outbox.send(client),
                self._inbox.follow_updates(client),
                self._beat(client),
                self._persist("decisions", self._ledger.keep, client),
                self._persist("voices", self._voices.keep, client),
            )

    async def _beat(self, client: Client) -> NoReturn:
        while True:
            beat = _Beat(has_room=self._has_room_here())
            await client.publish(self._names.service("beats"), beat.model_dump_json().encode())
            await client.flush(PATIENCE_SECONDS)
            await asyncio.sleep(BEAT_SECONDS)

    async def _hear_beat(self, message: Msg) -> None:
        self._peers.hear(sender(message.subject), _Beat.model_validate_json(message.data).has_room)
        if sender(message.subject) == self._names.replica:
            self._inbox.reconsider()
            self._report()

    async def _persist(self, what: str, keep: Callable[[Client], Awaitable[None]], client: Client) -> NoReturn:
        """JetStream can fail while events flow, as it does without a quorum or with a full disk."""
        while True:
            recovery = asyncio.get_running_loop().call_later(_RECOVERED_SECONDS, self._faults.pop, what, None)
            try:
                await keep(client)
            except Exception as error:
                self._faults[what] = f"{what} cannot be shared through JetStream: {cause(error)}"
            finally:
                recovery.cancel()
            await asyncio.sleep(_RETRY_SECONDS)

    def _has_room_here(self) -> bool:
        with suppress(StreamRefusedError):
            self._services.runner.check_room()
            return True
        return False

    def _report(self) -> None:
        faults = [*self._faults.values()]
        if count := self._voices.unreadable:
            faults.append(f"{count} of the cluster's voices are damaged or of a later format; upgrade Earmark")
        size = f"replicas in the cluster {self._names.cluster!r}: {1 + len(self._peers.alive)}"
        condition = Condition(state="failed" if faults else "ok", message="; ".join(faults) or size)
        self._services.health.set("cluster", condition)
