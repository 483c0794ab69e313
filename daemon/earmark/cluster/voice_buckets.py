"""The cluster's voiceprints, and the models that made them, in the key-value store."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Literal

from nats.js import JetStreamContext
from nats.js.errors import APIError, KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue
from pydantic import BaseModel, ValidationError

from earmark.cluster.connection import LARGEST_PAYLOAD_BYTES, NATS_ERRORS, open_bucket, stream_of, watching
from earmark.cluster.names import Names
from earmark.cluster.voice_merge import Entry
from earmark.errors import StoreError
from earmark.speakers.embedding.model import ModelFiles

_LONGEST_HISTORY = 64
_CATCH_UP_SECONDS = 30
_TURN_SECONDS, _TURN_POLL_SECONDS = 10, 0.05


class _Manifest(BaseModel):
    """A model's graph is too large for one value. Its pieces are under `ID.0`, `ID.1` and so on."""

    format: Literal[1] = 1
    name: str
    card: str
    pieces: int


class VoiceBuckets:
    """A live copy of the `voices` bucket, for one connection."""

    def __init__(self, jetstream: JetStreamContext, stream: str, voices: KeyValue, models: KeyValue, turns: KeyValue):
        self._jetstream, self._stream = jetstream, stream
        self._voices, self._models, self._turns = voices, models, turns
        self.entries: dict[str, Entry | None] = {}
        """None for one that this release cannot read."""
        self.revision = 0
        self._changed = asyncio.Condition()
        self._revisions: dict[str, int] = {}
        self._superseded: list[int] = []
        self._created: datetime | None = None

    @classmethod
    async def open(cls, jetstream: JetStreamContext, names: Names, copies: int) -> "VoiceBuckets":
        # The server only unlinks a value that it drops by itself. With a history, it leaves that to `erase_superseded`.
        voices = await open_bucket(jetstream, names.bucket("voices"), copies, history=_LONGEST_HISTORY)
        models = await open_bucket(jetstream, names.bucket("models"), copies)
        turns = await open_bucket(jetstream, names.bucket("turns"), copies, seconds=_TURN_SECONDS)
        return cls(jetstream, stream_of(names.bucket("voices")), voices, models, turns)

    async def follow(self) -> None:
        async with watching(self._voices, history=True) as values:
            async for value in values:
                if value and value.revision:
                    if older := self._revisions.get(value.key):
                        self._superseded.append(older)
                    self.entries[value.key] = _entry(value)
                    self._revisions[value.key] = self.revision = value.revision
                    async with self._changed:
                        self._changed.notify_all()

    async def catch_up(self) -> None:
        """Until the copy has everything that was written before now."""
        known = self.revision
        info = await self._jetstream.stream_info(self._stream)
        state, self._created = info.state, self._created or info.created
        # Another replica may have made the bucket anew, and filled it past our revision.
        if state.last_seq < known or (known and not state.messages) or info.created != self._created:
            raise StoreError("NATS has lost some of them, and they are being put back")
        async with asyncio.timeout(_CATCH_UP_SECONDS), self._changed:
            await self._changed.wait_for(lambda: not state.messages or self.revision >= state.last_seq)

    def revisions(self) -> dict[str, int]:
        return dict(self._revisions)

    async def put(self, key: str, entry: Entry, revision: int | None) -> bool:
        """False if another replica has written since that revision."""
        with suppress(KeyWrongLastSequenceError):
            return bool(await self._voices.update(key, entry.model_dump_json().encode(), revision))
        return False

    async def erase_superseded(self) -> None:
        """Overwrites them on the servers' disks."""
        while self._superseded:
            with suppress(APIError):  # Every replica tries, in case the writer could not.
                await self._jetstream.delete_msg(self._stream, self._superseded.pop())

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """One replica at a time has it. That of a replica which dies runs out."""
        while True:
            with suppress(KeyWrongLastSequenceError):
                revision = await self._turns.create("voices", b"")
                break
            await asyncio.sleep(_TURN_POLL_SECONDS)
        try:
            yield
        finally:
            with suppress(*NATS_ERRORS):
                await self._turns.delete("voices", revision)

    async def has_model(self, model: str) -> bool:
        with suppress(KeyNotFoundError):
            return bool(await self._models.get(model))
        return False

    async def put_model(self, model: ModelFiles) -> None:
        starts = range(0, len(model.graph), LARGEST_PAYLOAD_BYTES)
        for number, start in enumerate(starts):
            await self._models.put(f"{model.id}.{number}", model.graph[start : start + LARGEST_PAYLOAD_BYTES])
        manifest = _Manifest(name=model.name, card=model.card, pieces=len(starts))
        await self._models.put(model.id, manifest.model_dump_json().encode())

    async def model(self, model: str) -> ModelFiles:
        manifest = _Manifest.model_validate_json((await self._models.get(model)).value or b"")
        graph = b"".join(
            [(await self._models.get(f"{model}.{piece}")).value or b"" for piece in range(manifest.pieces)]
        )
        if not hashlib.sha256(graph).hexdigest().startswith(model):
            raise StoreError(f"the cluster's copy of the speaker model {model} is damaged")
        return ModelFiles(model, manifest.name, manifest.card, graph)


def _entry(value: KeyValue.Entry) -> Entry | None:
    if value.operation:  # Deleted with another tool. It is as if NATS had lost it.
        return Entry()
    with suppress(ValidationError):
        entry = Entry.model_validate_json(value.value or b"")
        return entry if entry.belongs_under(value.key) else None
    return None
