"""Follows the daemon's streams into the history. The disk is left to other threads, and no call waits for it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NoReturn, TypeVar

from earmark.common.units import Floats
from earmark.errors import StoreError
from earmark.events import End, Event, Start
from earmark.history.calls import Call, first_number, number_of, start_of
from earmark.history.database import Database
from earmark.history.entry import Change, Entry
from earmark.history.names import follow_voices
from earmark.history.settings import HistorySettings
from earmark.history.store import HistoryStore
from earmark.live.runner import Runner
from earmark.monitoring.health import Condition, Health
from earmark.publish.hub import KEEP_ENDED_SECONDS

log = logging.getLogger(__name__)

_GATHER_SECONDS, _RETRY_SECONDS, _EXPIRY_SECONDS = 0.05, 5, 60
_MOST_WAITING_CALLS, _MOST_WAITING_BYTES = 1000, 64 << 20
"""For a disk that is full or stuck."""
_RESTORE_SECONDS = 3
"""A file that another program has locked must not keep the daemon from taking calls."""
_MOST_EVENTS = 2000
_LONGEST_ENTRY = timedelta(hours=24)
"""A microphone stays open for weeks, and goes on in a new entry so that the old ones can expire."""

T = TypeVar("T")


class Recorder:
    def __init__(self, settings: HistorySettings, runner: Runner, health: Health) -> None:
        self.settings, self._runner, self._health = settings, runner, health
        self.store = HistoryStore(Database(runner.settings.data_folder))
        self._span, self._quota = timedelta(days=settings.days), settings.audio_mebibytes << 20
        self._entries: dict[str, Entry] = {}
        self._changes: dict[int, Change] = {}
        self._superseded: list[tuple[str, int]] = []
        self._waiting_bytes = 0
        self._has_changes, self._saving = asyncio.Event(), asyncio.Lock()
        self._are_names_stale = True

    async def restore(self) -> None:
        """So that a router is answered about the calls of just before a restart."""
        since = datetime.now(UTC) - min(self._span, timedelta(seconds=KEEP_ENDED_SECONDS))
        with suppress(StoreError, TimeoutError):  # `run` reports it.
            async with asyncio.timeout(_RESTORE_SECONDS):
                await self.follow_voices()
                for call in await asyncio.to_thread(self.store.recent, since):
                    self._runner.hub.restore(call.restored())

    def record(self, event: Event, text: str) -> None:
        """A sink of the hub."""
        if isinstance(event, Start) and self._span:
            self._begin(event)
        if not (entry := self._entries.get(event.stream)):
            return
        if not (kept := entry.add(event)):
            return
        self._change(entry).events += kept
        if isinstance(event, End):
            self._keep_audio(self._entries.pop(event.stream))
        elif entry.count >= _MOST_EVENTS:
            self._renew(entry)

    def supersede(self, stream: str) -> None:
        if self._span:
            self._superseded.append((stream, first_number(datetime.now(UTC))))
            self._has_changes.set()

    async def run(self) -> None:
        await asyncio.gather(self._keep_saving(), self._keep_expiring())

    async def ask(self, question: Callable[[], T]) -> T:
        """Of the store, once that has all that was published so far."""
        await self.save()
        return await asyncio.to_thread(question)

    def notice_deletion(self, call: Call) -> None:
        """Nothing of it stays in memory either."""
        ended, entry = self._runner.hub.ended, self._entries.get(call.stream)
        if call.stream in ended and ended[call.stream].start.at == call.started_at:
            del ended[call.stream]
        if entry and entry.row.number == number_of(call.key):
            del self._entries[call.stream]

    async def follow_voices(self) -> None:
        """After the enrolled voices have changed."""
        self._are_names_stale = True
        await self.save()

    async def save(self) -> bool:
        """Returns whether all is written. If not, it waits in memory."""
        return await asyncio.shield(self._save())

    async def _save(self) -> bool:
        async with self._saving:
            changes, superseded, self._changes, self._superseded = self._changes, self._superseded, {}, []
            self._has_changes.clear()
            self._waiting_bytes = 0
            try:
                if changes or superseded:
                    write = partial(self.store.write, changes.values(), superseded, self._quota)
                    if await asyncio.to_thread(write):
                        self._are_names_stale = True
                    self._report(None)
                changes, superseded = {}, []
                if self._are_names_stale:
                    self._are_names_stale = False
                    await asyncio.to_thread(follow_voices, self.store.database, self._runner.models.registry.store)
            except StoreError as error:
                self._are_names_stale = True
                self._put_back(changes, superseded)
                self._report(error)
                return False
            return True

    def _put_back(self, changes: dict[int, Change], superseded: list[tuple[str, int]]) -> None:
        """But for the audio, which is what fills a disk."""
        for number, later in self._changes.items():
            later.events[:0] = changes[number].events if number in changes else ()
        for change in changes.values():
            change.wav = None
        self._changes, self._superseded = (
            changes | self._changes,
            (superseded + self._superseded)[-_MOST_WAITING_CALLS:],
        )
        self._has_changes.set()

    def _report(self, fault: StoreError | None) -> None:
        if fault:
            self._health.set("history", Condition(state="failed", message=f"the history is not kept up: {fault}"))
        elif "history" in self._health.parts:
            self._health.set("history", Condition(state="ok", message="the history is being kept again"))

    async def _keep_saving(self) -> NoReturn:
        while True:
            await self._has_changes.wait()
            await asyncio.sleep(_GATHER_SECONDS if await self.save() else _RETRY_SECONDS)

    async def _keep_expiring(self) -> NoReturn:
        while True:
            now = datetime.now(UTC)
            for entry in [*self._entries.values()]:
                entry.note_open(now)
                if now - start_of(entry.row.number) > min(_LONGEST_ENTRY, self._span / 2):
                    self._renew(entry)
                self._change(entry)
            try:
                while await asyncio.to_thread(self.store.expire, now - self._span, self._quota):  # noqa: ASYNC110
                    await asyncio.sleep(_GATHER_SECONDS)
            except StoreError as error:
                self._report(error)
            await asyncio.sleep(max(1, min(_EXPIRY_SECONDS, self._span.total_seconds() / 4)) if self._span else 86400)

    def _begin(self, start: Start) -> None:
        if not (feed := self._runner.feed(start.stream)):  # It is another replica's.
            return
        default_route = self._runner.decision_settings(feed).default_route
        entry = Entry(start, self.settings, default_route, is_caller=feed.spec.is_caller)
        self._entries[start.stream] = entry

        def listen(samples: Floats, rate: int) -> None:
            if not entry.add_audio(samples, rate):
                feed.listener = None
                self._keep_audio(entry)

        if self.settings.audio_seconds and feed.spec.is_caller:
            feed.listener = listen

    def _renew(self, entry: Entry) -> None:
        events = entry.renew(datetime.now(UTC))
        self._change(entry).events += events

    def _keep_audio(self, entry: Entry) -> None:
        if (wav := entry.take_audio()) and self._waiting_bytes < _MOST_WAITING_BYTES:
            self._change(entry).wav = wav
            self._waiting_bytes += len(wav)

    def _change(self, entry: Entry) -> Change:
        change = self._changes.setdefault(entry.row.number, Change(entry.row))
        change.row = entry.row
        if len(self._changes) > _MOST_WAITING_CALLS:
            del self._changes[next(iter(self._changes))]
        self._has_changes.set()
        return change
