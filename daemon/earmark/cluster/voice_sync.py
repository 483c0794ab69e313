"""Keeps this replica's store of voices in step with the cluster's.

Every change is made in the store first, by the daemon or the command line. So it is safe on disk without NATS.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, NoReturn

import numpy as np
from nats.aio.client import Client

from earmark.cluster.connection import NATS_ERRORS
from earmark.cluster.names import Names
from earmark.cluster.voice_buckets import VoiceBuckets
from earmark.cluster.voice_merge import Entry, Step, Voice, plan
from earmark.common.tasks import race
from earmark.errors import StoreError
from earmark.speakers.embedding.model import ModelFiles
from earmark.speakers.lineage import Lineage, key_of
from earmark.speakers.store import Contents, Store, Version

log = logging.getLogger(__name__)

_POLL_SECONDS, _POLLS_A_CHECK = 0.25, 20
_REQUEST_PATIENCE_SECONDS = 10


class VoiceSync:
    def __init__(self, names: Names, copies: int, store: Store) -> None:
        self._names, self._copies, self._store = names, copies, store
        self._buckets: VoiceBuckets | None = None
        self._merging = asyncio.Lock()
        self._merged: tuple[VoiceBuckets, int, int] | None = None
        """The buckets, their revision and the store's, when they last had nothing to exchange."""
        self.unreadable = 0

    @property
    def is_connected(self) -> bool:
        return self._buckets is not None

    async def keep(self, client: Client) -> None:
        buckets = self._buckets = await VoiceBuckets.open(client.jetstream(), self._names, self._copies)
        try:
            await race(buckets.follow(), self._poll(buckets))
        finally:
            self._buckets = None

    @asynccontextmanager
    async def in_step(self, to_change: bool) -> AsyncIterator[None]:
        """Without NATS, the block runs on the store as it is."""
        buckets = self._buckets
        async with AsyncExitStack() as stack:

            async def prepare(buckets: VoiceBuckets) -> None:
                if to_change:
                    await stack.enter_async_context(buckets.turn())
                await buckets.catch_up()
                await self._merge(buckets)

            if buckets:
                await _attempt(prepare(buckets))
            yield
            if buckets and buckets is self._buckets and to_change:
                await _attempt(self._merge(buckets))

    async def _poll(self, buckets: VoiceBuckets) -> NoReturn:
        await self._push_models(buckets)
        while True:
            await buckets.catch_up()
            for _ in range(_POLLS_A_CHECK):
                await self._merge(buckets)
                await asyncio.sleep(_POLL_SECONDS)

    async def _merge(self, buckets: VoiceBuckets) -> None:
        tried = None
        async with self._merging:
            while (now := (buckets, buckets.revision, await asyncio.to_thread(self._revision))) != self._merged:
                if now == tried:
                    raise StoreError("NATS does not hold what it reported")
                tried = now
                entries, revisions = dict(buckets.entries), buckets.revisions()
                self.unreadable = sum(entry is None for entry in entries.values())
                planned_at, steps = await asyncio.to_thread(self._plan, entries)
                if steps:
                    await self._push(
                        buckets, [step for step in steps if not step.merged.matches(step.theirs)], revisions
                    )
                    await self._pull(
                        buckets, [step for step in steps if not step.merged.matches(step.ours)], planned_at
                    )
                    await buckets.catch_up()
                else:
                    self._merged = now
            await buckets.erase_superseded()

    async def _push(self, buckets: VoiceBuckets, steps: Sequence[Step], revisions: Mapping[str, int]) -> None:
        if steps:
            await self._push_models(buckets)
        for step in steps:
            await buckets.put(step.key, step.merged, revisions.get(step.key))

    async def _push_models(self, buckets: VoiceBuckets) -> None:
        for model in await asyncio.to_thread(self._model_names):
            if not await buckets.has_model(model) and (files := await asyncio.to_thread(self._model, model)):
                await buckets.put_model(files)

    async def _pull(self, buckets: VoiceBuckets, steps: Sequence[Step], planned_at: int) -> None:
        needed = {step.merged.voice.model for step in steps if step.merged.voice}
        stored = {model: await asyncio.to_thread(self._model, model) for model in needed}
        models = {model: files or await buckets.model(model) for model, files in stored.items()}
        if steps:
            await asyncio.to_thread(self._apply, steps, models, planned_at)

    def _revision(self) -> int:
        with self._store.reading() as contents:
            if contents.is_shared:
                return contents.revision
        with self._store.writing() as contents:
            contents.share()
        return self._revision()

    def _model_names(self) -> dict[str, str]:
        with self._store.reading() as contents:
            return contents.model_names()

    def _model(self, model: str) -> ModelFiles | None:
        with self._store.reading() as contents:
            return contents.model(model) if model in contents.model_names() else None

    def _plan(self, theirs: Mapping[str, Entry | None]) -> tuple[int, list[Step]]:
        with self._store.reading() as contents:
            voices = {key_of(voiceprint.name): Voice.of(voiceprint) for voiceprint in contents.voiceprints()}
            lineages, agreed, revision = contents.lineages(), contents.agreed(self._names.cluster), contents.revision
        ours = {
            key: Entry.stored(key, voices.get(key), lineages.get(key, Lineage()), agreed.get(key, Version()))
            for key in {*lineages, *agreed}
        }
        return revision, plan(ours, theirs)

    def _apply(self, steps: Sequence[Step], models: Mapping[str, ModelFiles], planned_at: int) -> None:
        """All or none, since a voiceprint may be leaving one name for another."""
        with self._store.writing() as contents:
            if contents.revision != planned_at:
                return
            for step in steps:
                _adopt(contents, step, models)
                contents.agree(self._names.cluster, step.key, step.merged.version)
        _report_moves(steps)


def _adopt(contents: Contents, step: Step, models: Mapping[str, ModelFiles]) -> None:
    if voice := step.merged.voice:
        contents.put(voice.name, models[voice.model], np.frombuffer(voice.evidence, "<f4"), voice.enrolled_at)
    elif step.ours.voice:
        contents.remove(step.ours.voice.name)
    contents.note(step.key, step.merged.digest, step.merged.lineage)


def _report_moves(steps: Sequence[Step]) -> None:
    names = {step.ours.lineage.change: step.ours.voice.name for step in steps if step.ours.voice}
    for step in steps:
        if (voice := step.merged.voice) and (name := names.get(step.merged.change, voice.name)) != voice.name:
            log.warning("%r was enrolled both here and on another replica; this one's is now %r", name, voice.name)


async def _attempt(work: Coroutine[Any, Any, None]) -> None:
    """What a request leaves undone, the poll does later, and it reports any fault."""
    with suppress(*NATS_ERRORS, StoreError):
        await race(work, asyncio.sleep(_REQUEST_PATIENCE_SECONDS))
