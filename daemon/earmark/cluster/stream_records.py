"""Keeps a record of each stream in the key-value store, for replicas that join late or miss an event.

A record is lines of JSON: a header with the format, then the stream's latest event of each kind.
"""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import islice
from typing import NoReturn, TypeAlias

from nats.aio.client import Client
from nats.js.kv import KeyValue

from earmark.cluster.connection import open_bucket, watching
from earmark.cluster.mirror import SUPERSEDED, slot
from earmark.cluster.names import Names, sender
from earmark.common.tasks import race
from earmark.events import Event, Status
from earmark.publish.hub import KEEP_ENDED_SECONDS

HEADER = b'{"format":1}'
MOST_UNWRITTEN = 10_000
RENEWAL_SECONDS = KEEP_ENDED_SECONDS / 5

_AT_ONCE = 64

_Record: TypeAlias = dict[str, bytes]


class StreamRecords:
    def __init__(self, names: Names, copies: int, receive: Callable[[str, bytes], None]) -> None:
        """`receive` is given each event in the other replicas' records, with its replica."""
        self._names, self._copies, self._receive_event = names, copies, receive
        self._open: dict[str, _Record] = {}
        self._ended: dict[str, tuple[float, _Record]] = {}
        """Each with the time that it lapses."""
        self._unwritten: dict[str, _Record] = {}
        self._has_work, self._must_reread = asyncio.Event(), asyncio.Event()
        self.is_written = asyncio.Event()

    def offer(self, event: Event, data: bytes) -> None:
        if event.type == "start":
            self._open[event.stream] = {}
            self._ended.pop(event.stream, None)
        if event.type in ("turn", "transcript") or (record := self._open.get(event.stream)) is None:
            return
        record[slot(event)] = data
        if event.type != "update":
            self._write_soon(event.stream, record)
        if event.type == "end":
            self._ended[event.stream] = time.monotonic() + KEEP_ENDED_SECONDS, self._open.pop(event.stream)
            while len(self._ended) > MOST_UNWRITTEN or not self._record(next(iter(self._ended))):
                del self._ended[next(iter(self._ended))]

    def supersede(self, stream: str) -> None:
        """A line for the record alone, since a stream that has ended publishes nothing."""
        if record := self._record(stream):
            mark = Status(code=SUPERSEDED, message="", stream=stream, at=datetime.now(UTC))
            record[slot(mark)] = mark.model_dump_json().encode()
            self._write_soon(stream, record)

    def record_of(self, stream: str) -> bytes:
        return _as_lines(self._record(stream))

    def reread(self) -> None:
        self._must_reread.set()

    async def keep(self, client: Client) -> None:
        name = self._names.bucket("streams")
        bucket = await open_bucket(client.jetstream(), name, self._copies, seconds=KEEP_ENDED_SECONDS)
        await race(self._renew(), self._write(bucket), self._read(bucket))

    def _record(self, stream: str) -> _Record:
        lapses, ended = self._ended.get(stream, (0, {}))
        return self._open.get(stream, ended if lapses > time.monotonic() else {})

    def _write_soon(self, stream: str, record: _Record) -> None:
        self._unwritten[stream] = record
        if len(self._unwritten) > MOST_UNWRITTEN:
            del self._unwritten[next(iter(self._unwritten))]
        self._has_work.set()
        self.is_written.clear()

    async def _renew(self) -> NoReturn:
        """A record expires, and a long call's must not."""
        while True:
            for stream, record in self._open.items():
                self._write_soon(stream, record)
            await asyncio.sleep(RENEWAL_SECONDS)

    async def _write(self, bucket: KeyValue) -> NoReturn:
        while True:
            self._has_work.clear()
            while batch := {stream: self._unwritten.pop(stream) for stream in [*islice(self._unwritten, _AT_ONCE)]}:
                try:
                    await asyncio.gather(*(self._put(bucket, stream, record) for stream, record in batch.items()))
                except BaseException:
                    self._unwritten = batch | self._unwritten
                    raise
            self.is_written.set()
            await self._has_work.wait()

    async def _put(self, bucket: KeyValue, stream: str, record: _Record) -> None:
        await bucket.put(self._names.record(stream), _as_lines(record))

    async def _read(self, bucket: KeyValue) -> NoReturn:
        async def follow() -> None:
            async with watching(bucket) as entries:
                async for entry in entries:
                    if entry and entry.value and sender(entry.key) != self._names.replica:
                        for event in events_in(entry.value):
                            self._receive_event(sender(entry.key), event)

        while True:
            self._must_reread.clear()
            await race(follow(), self._must_reread.wait())


def events_in(lines: bytes) -> list[bytes]:
    """None, if the record is of a later format."""
    header, *events = lines.split(b"\n")
    return events if header == HEADER else []


def _as_lines(record: _Record) -> bytes:
    return b"\n".join([HEADER, *record.values()])
