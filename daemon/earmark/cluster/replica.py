"""This daemon as one of a cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import NoReturn

from nats.aio.client import Client
from nats.aio.msg import Msg
from pydantic import BaseModel

from earmark.cluster.caller_sync import CallerSync
from earmark.cluster.connection import TIMEOUT_SECONDS, NatsConnection, RequestTasks, cause
from earmark.cluster.forwarding import Forwarding
from earmark.cluster.histories import Histories
from earmark.cluster.mirror import Mirror
from earmark.cluster.names import Names, sender
from earmark.cluster.namings import Namings
from earmark.cluster.peers import BEAT_SECONDS, Peers
from earmark.cluster.queries import Queries
from earmark.cluster.refusals import share_refusals
from earmark.cluster.relay import Inbox, Outbox, payload
from earmark.cluster.settings import ClusterSettings
from earmark.cluster.spectrograms import Spectrograms
from earmark.cluster.stream_records import StreamRecords
from earmark.cluster.voice_sync import VoiceSync
from earmark.common.tasks import race, stop
from earmark.errors import StreamRefusedError
from earmark.events import Event, Json
from earmark.history.questions import A, Answers, Question, R
from earmark.http.app import create_app
from earmark.http.services import Cluster, Services
from earmark.monitoring.health import Condition

_RETRY_SECONDS = 0.5
_RECOVERED_SECONDS = 6
"""Longer than a request to JetStream may take."""


class _Beat(BaseModel):
    has_room: bool
    history_changes: int = 0


class Replica(Cluster):
    def __init__(self, settings: ClusterSettings, services: Services) -> None:
        names = Names(settings.name)
        self._services, self._names, self._connection = services, names, NatsConnection(settings)
        self._faults: dict[str, str] = {}

        mirror = Mirror(services)
        self._outbox, self._inbox = Outbox(names), Inbox(names, services, mirror)
        self._records = StreamRecords(names, settings.copies, self._inbox.receive)
        self._peers = Peers(names.replica, mirror, self._records.reread)
        self._queries = Queries(names, self._records, self._outbox, self._inbox, mirror, self._peers)
        self._histories = Histories(names, services.history, self._peers)
        self._namings = Namings(names, mirror, services.hub.overview)
        self._voices = VoiceSync(names, settings.copies, services.registry.store)

        self._callers = CallerSync(names, settings.copies, services.history.store.callers)

        app = create_app(services)
        app.user_middleware.clear()  # A forwarded request has passed the guard of the replica that took it.
        self._forwarding = Forwarding(names, app, mirror, self._peers)
        self._spectrograms = Spectrograms(names, app, mirror, services.hub)
        self.routes = [*self._forwarding.routes, self._spectrograms]

        services.hub.sinks.append(self._share)
        services.hub.on_subscribers_changed = self._inbox.reconsider
        services.hub.on_superseded.append(self._records.supersede)
        services.health.set("cluster", Condition(state="starting", message=f"joining as replica {names.replica}"))
        self._running = services.spawn(self._run())

    def has_room(self) -> bool:
        return self._peers.has_room()

    async def catch_up(self, stream: str, *, is_known: bool) -> None:
        await self._queries.catch_up(stream, is_known=is_known)

    async def ask_histories(self, question: Question[A, R], argument: A) -> Answers[R]:
        return await self._histories.ask(question, argument)

    def using_voices(self, *, to_change: bool = False) -> AbstractAsyncContextManager[None]:
        return self._voices.in_step(to_change)

    async def tell_of_naming(self, stream: str, voice: str, name: str) -> None:
        await self._namings.tell(stream, voice, name)

    async def leave(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._faults else TIMEOUT_SECONDS):
                await self._outbox.is_empty.wait()
                await self._records.is_written.wait()
        await stop(self._running)

    def _share(self, event: Event, text: Json) -> None:
        data = payload(event, text())
        self._outbox.offer(event, data)
        self._records.offer(event, data)

    async def _run(self) -> NoReturn:
        while True:
            try:
                await self._connection.use(f"{self._names.cluster} {self._names.replica}", self._take_part)
            except Exception as error:  # Whatever NATS does, calls go on.
                self._faults = {"link": f"no connection to NATS ({cause(error)}), so this replica works alone"}
            self._peers.start_over()
            self._report()
            await asyncio.sleep(_RETRY_SECONDS)

    async def _take_part(self, client: Client) -> None:
        async with RequestTasks() as tasks:
            await self._inbox.subscribe(client)
            await self._queries.subscribe(client)
            await self._namings.subscribe(client)
            await self._forwarding.subscribe(client, tasks)
            await self._spectrograms.subscribe(client, tasks)
            await self._histories.subscribe(client, tasks)
            await client.subscribe(self._names.service("beats", "*"), cb=self._receive_beat)
            self._faults.clear()
            await race(
                self._outbox.send(client),
                self._inbox.follow_updates(client),
                self._beat(client),
                share_refusals(client, self._names, self._services.admission.refusals),
                self._persist("decisions", self._records.keep, client),
                self._persist("voices", self._voices.keep, client),
                *([self._persist("callers", self._callers.keep, client)] if self._remembers else ()),
            )

    async def _beat(self, client: Client) -> NoReturn:
        while True:
            beat = _Beat(has_room=self._has_room_here(), history_changes=self._services.hub.overview.history_changes)
            await client.publish(self._names.service("beats"), beat.model_dump_json().encode())
            await client.flush(TIMEOUT_SECONDS)
            await asyncio.sleep(BEAT_SECONDS)

    async def _receive_beat(self, message: Msg) -> None:
        beat = _Beat.model_validate_json(message.data)
        self._peers.receive(sender(message.subject), beat.has_room, beat.history_changes)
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

    @property
    def _remembers(self) -> bool:
        return bool(self._services.settings.callers.remember_days)

    def _has_room_here(self) -> bool:
        with suppress(StreamRefusedError):
            self._services.runner.check_room()
            return True
        return False

    def _report(self) -> None:
        self._services.hub.overview.history_changes_elsewhere = self._peers.history_changes
        faults = [*self._faults.values()]
        if count := self._voices.unreadable:
            faults.append(f"{count} of the cluster's voices are damaged or of a later format; upgrade Earmark")
        size = f"replicas in the cluster {self._names.cluster!r}: {1 + len(self._peers.alive)}"
        condition = Condition(state="failed" if faults else "ok", message="; ".join(faults) or size)
        self._services.health.set("cluster", condition)
