"""Follows the daemon's calls into the history. The disk is left to other threads, and no call waits for it."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NoReturn, TypeVar

from earmark.common.calls import Leg, key_of, number_of
from earmark.common.numbers import caller_in, is_same_number
from earmark.common.units import Floats
from earmark.errors import StoreError
from earmark.events import Decision, End, Event, Json, Start
from earmark.history.clock import PROBATION
from earmark.history.entry import Change, Entry, Row
from earmark.history.memory import CallerMemory
from earmark.history.names import Successors, renamed
from earmark.history.recent import Recent
from earmark.history.settings import HistorySettings
from earmark.history.store import HistoryStore
from earmark.history.voices import NameChanges
from earmark.history.writer import RETRY_SECONDS, Writer
from earmark.live.feed import Feed
from earmark.live.runner import Runner
from earmark.live.session import Session
from earmark.monitoring.health import Health
from earmark.publish.hub import KEEP_ENDED_SECONDS
from earmark.speakers.gallery import Gallery

_UPKEEP_SECONDS = 60
_EXPIRY_SHARE = 0.001
"""Of the time. Expiry rebuilds the oldest day's file, so a large one is expired less often."""
_RESTORE_SECONDS = 3
"""A file that another program has locked must not keep the daemon from taking calls."""
_MOST_EVENTS = 2000
_LONGEST_ENTRY = timedelta(hours=24)
"""A microphone stays open for weeks, and goes on in a new entry so that the old ones can expire."""

T = TypeVar("T")


class Recorder:
    def __init__(self, settings: HistorySettings, store: HistoryStore, runner: Runner, health: Health) -> None:
        self.settings, self._runner, self._hub = settings, runner, runner.hub
        self._overview = runner.hub.overview
        self.store, self.memory = store, CallerMemory(store.callers, runner, health)
        self._writer = Writer(self.store, health, self._write)
        self._span, self._quota = timedelta(days=settings.days), settings.audio_mebibytes << 20
        self._interval = max(1, min(_UPKEEP_SECONDS, self._span.total_seconds() / 4 or _UPKEEP_SECONDS))
        self._entries: dict[Session, Entry] = {}
        self._ended: dict[str, Row] = {}
        """By the stream of each ended leg, for as long as the hub shows it."""
        self._names: set[str] = set()
        """All that have been enrolled since the start."""
        self._successors: Successors = {}
        self._are_names_stale = True
        self._gallery: Gallery | None = None
        self._changed_at: list[int] = []
        """These two are of the voices and the files, as the pages were last told of them."""

    async def start(self, *, restores: bool) -> None:
        """If it `restores`, a router is answered about the calls of just before a restart."""
        since = datetime.now(UTC) - min(self._span, timedelta(seconds=KEEP_ENDED_SECONDS))
        await self._writer.take_up()
        with suppress(StoreError, TimeoutError):  # `run` reports it.
            async with asyncio.timeout(_RESTORE_SECONDS):
                await self._writer.save()
                await self.follow_voices()
                if restores and self._span:
                    self._runner.keys.last = max(
                        await asyncio.to_thread(self.store.last_number), 0, *self._writer.waiting
                    )
                    for call in await asyncio.to_thread(self.store.recent, since):
                        if call.row.number not in self._writer.waiting:  # Or else the file has only a part of it.
                            self._restore(call, since)

    async def run(self) -> None:
        await asyncio.gather(self._writer.keep_saving(), self._keep_entries(), self._keep_erasing())

    async def stop(self) -> None:
        if not await self._writer.save():
            self._writer.set_aside()
        await self.memory.settle()

    def record(self, event: Event, text: Json) -> None:
        """A sink of the hub."""
        if not (self._span and (feed := self._runner.feed(event.stream))):  # Without a feed, it is another replica's.
            return
        is_new = isinstance(event, Start) and self._begin(event, feed)
        if not (entry := self._entries.get(feed.session)) or not (kept := entry.add(event)):
            return
        self._writer.add(Change(entry.row, kept, is_new, label=_label_in(event, feed)))
        if isinstance(event, End):
            self._ended[event.stream] = entry.row
            if feed.spec.is_caller:
                self._writer.add(Change(entry.row, wav=entry.take_audio()))
            if not entry.legs:
                del self._entries[feed.session]
        elif entry.count >= _MOST_EVENTS:
            self._renew(feed.session, entry)

    def supersede(self, stream: str) -> None:
        """A question about that id now means the next call."""
        entry = self._entries.get(feed.session) if (feed := self._runner.feed(stream)) else None
        row = entry.row if entry and stream in entry.legs else self._ended.get(stream)
        if row and Leg.split(stream)[1] is Leg.INBOUND:
            self._writer.add(Change(row, is_superseded=True))

    async def ask(self, question: Callable[[], T]) -> T:
        """Of the store, once that has all that was published so far."""
        await asyncio.gather(self._writer.save(), self.memory.settle())
        return await asyncio.to_thread(question)

    def erase_streams_of(self, caller: str) -> None:
        region = self.store.callers.region
        self.erase_streams(lambda start: is_same_number(caller, caller_in(start.metadata) or "", region))

    def erase_streams(self, is_meant: Callable[[Start], bool]) -> None:
        """From memory, whether or not this history has them. They may be another replica's."""
        self._overview.erase({view.start.call for view in self._overview.streams if is_meant(view.start)})
        for state in [*self._hub.open.values(), *self._hub.ended.values()]:
            if is_meant(state.start):
                self._hub.erase(state.stream)
                if feed := self._runner.feed(state.stream):
                    feed.session.is_erased = True

    async def follow_erasures(self) -> None:
        """Nothing of an erased call stays in memory either, whichever process erased it."""
        async with self._writer.turn("follow what was erased"):
            rows = [*self._ended.values(), *(entry.row for entry in self._entries.values())]
            numbers = {*(row.number for row in rows), *map(number_of, self._overview.calls)}
            erased = await asyncio.to_thread(self.store.newly_erased, numbers)
            self._overview.erase({*map(key_of, erased)})
            for session in [session for session, entry in self._entries.items() if entry.row.number in erased]:
                session.is_erased = True
                for stream in self._entries.pop(session).legs:
                    self._hub.erase(stream)
            for stream in [stream for stream, row in self._ended.items() if row.number in erased]:
                del self._ended[stream]
                self._hub.erase(stream)

    async def follow_voices(self) -> None:
        """After the enrolled voices have changed: a name that a user gave up is in no call and no stream's state."""
        registry, self._are_names_stale = self._runner.models.registry, True
        self._names.update(registry.gallery.names)
        if registry.gallery is not self._gallery:
            self._gallery = registry.gallery
            self._overview.list_voices(registry.gallery.names)
        async with self._writer.turn("follow the voices' names"):
            changes = await asyncio.to_thread(NameChanges, self.store, registry.store, [*self._names])
            latest = changes.successors
            # The earlier ones are kept for events that were already under way.
            earlier = {
                old: latest.get(new, new) for old, new in self._successors.items() if old not in changes.enrolled
            }
            self._successors = {**earlier, **latest}
            if latest:
                self._hub.revise(lambda event: renamed(event, self._successors))
            await asyncio.to_thread(changes.apply)
            await asyncio.to_thread(changes.forget)
            self._are_names_stale = False
            self._overview.history_changes += 1

    async def _tell_pages_of_changes(self) -> None:
        """Of those that no event or request has announced: expiry, and the work of `earmark calls`."""
        with suppress(StoreError):  # The other jobs report it.
            before, self._changed_at = self._changed_at, await asyncio.to_thread(self.store.change_times)
            self._overview.history_changes += self._changed_at != before

    def _write(self, changes: Collection[Change]) -> None:
        for change in changes:
            change.events = [(leg, renamed(event, self._successors)) for leg, event in change.events]
        self.store.write(changes, self._quota)

    def _restore(self, call: Recent, since: datetime) -> None:
        ending, age = call.ending(), time.time() - (call.row.heard_at or 0)
        is_of_use = abs(age) < _LONGEST_ENTRY.total_seconds()  # Routers are told nothing of another day's calls.
        for leg in call.legs:
            owed = [event for number, event in ending.events if number == leg]
            if is_of_use and (call.row.heard_at or 0) >= int(since.timestamp()):
                self.supersede(stream := call.legs[leg][0].stream)
                self._hub.restore(call.standing(leg) + owed)
                self._ended[stream] = ending.row
            for event in owed * is_of_use:
                self._hub.announce(event, Json(event))
        if ending.events:
            self._writer.add(ending)

    async def _keep_entries(self) -> NoReturn:
        while True:
            for session, entry in self._entries.items():
                entry.note_open(datetime.now(UTC))
                self._writer.add(Change(entry.row))
                if time.monotonic() - entry.began > min(_LONGEST_ENTRY, self._span / 2).total_seconds():
                    self._renew(session, entry)
            self._ended = {stream: row for stream, row in self._ended.items() if stream in self._hub.ended}
            self._writer.trim({entry.row.number for entry in self._entries.values()})
            await asyncio.sleep(self._interval)

    async def _keep_erasing(self) -> NoReturn:
        due = 0.0
        while True:
            await self.follow_erasures()
            if self._are_names_stale:
                await self.follow_voices()
            if time.monotonic() >= due:
                async with self._writer.turn("expire old calls"):
                    began = time.monotonic()
                    await asyncio.to_thread(self.store.expire, self._span, datetime.now(UTC), self._quota)
                    rest = min((time.monotonic() - began) / _EXPIRY_SHARE, PROBATION.total_seconds() / 3)
                    due = began + max(self._interval, min(rest, self._span.total_seconds() / 100))
            if self._overview.is_watched:
                await self._tell_pages_of_changes()
            await asyncio.sleep(min(self._interval, RETRY_SECONDS))

    def _begin(self, start: Start, feed: Feed) -> bool:
        """Returns whether the stream begins a call, and is not another leg of one."""
        session, is_caller = feed.session, feed.spec.is_caller
        self.supersede(start.stream)
        self._ended.pop(start.stream, None)
        if session.is_erased:
            self._hub.erase(start.stream)
            return False
        default_route = self._runner.default_route(feed)
        if is_new := session not in self._entries:
            at = start.at or datetime.now(UTC)
            self._entries[session] = Entry(number_of(session.key or ""), at, self.settings, default_route)
        (entry := self._entries[session]).open_leg(start, default_route, is_caller=is_caller)

        def listen(samples: Floats, rate: int) -> None:
            if not entry.add_audio(samples, rate):
                feed.listener = None
                self._writer.add(Change(entry.row, wav=entry.take_audio()))

        if self.settings.audio_seconds and is_caller:
            feed.listener = listen
        return is_new

    def _renew(self, session: Session, entry: Entry) -> None:
        self._writer.add(Change(entry.row, is_superseded=True))
        session.key = self._runner.keys.next_key(now := datetime.now(UTC))
        self._writer.add(entry.renew(session.key, now))


def _label_in(event: Event, feed: Feed) -> str | None:
    if isinstance(event, Decision) and event.reason == "menu":
        return event.guess.language if event.guess else event.language
    return feed.spec.label if isinstance(event, Start) else None
