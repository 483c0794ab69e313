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

from earmark.errors import StoreError
from earmark.server.cluster.link import TROUBLE
from earmark.server.cluster.merge import Entry, Step, Voice, plan
from earmark.server.cluster.names import Names
from earmark.server.cluster.tasks import race
from earmark.server.cluster.vault import Vault
from earmark.speakers.lineage import Lineage, key_of
from earmark.speakers.model import ModelFiles
from earmark.speakers.store import Contents, Store, Version

log = logging.getLogger(__name__)

_POLL_SECONDS, _POLLS_A_CHECK = 0.25, 20
_REQUEST_PATIENCE_SECONDS = 10


class Voices:
    def __init__(self, names: Names, copies: int, store: Store) -> None:
        self._names, self._copies, self._store = names, copies, store
        self._vault: Vault | None = None
        self._merging = asyncio.Lock()
        self._merged: tuple[Vault, int, int] | None = None
        """The vault, its revision and the store's, when they last had nothing to exchange."""
        self.unreadable = 0

    @property
    def is_connected(self) -> bool:
        return self._vault is not None

    async def keep(self, client: Client) -> None:
        vault = self._vault = await Vault.open(client.jetstream(), self._names, self._copies)
        try:
            await race(vault.follow(), self._poll(vault))
        finally:
            self._vault = None

    @asynccontextmanager
    async def in_step(self, to_change: bool) -> AsyncIterator[None]:
        """Without NATS, the block runs on the store as it is."""
        vault = self._vault
        async with AsyncExitStack() as stack:

            async def prepare(vault: Vault) -> None:
                if to_change:
                    await stack.enter_async_context(vault.turn())
                await vault.catch_up()
                await self._merge(vault)

            if vault:
                await _attempt(prepare(vault))
            yield
            if vault and vault is self._vault and to_change:
                await _attempt(self._merge(vault))

    async def _poll(self, vault: Vault) -> NoReturn:
        await self._push_models(vault)
        while True:
            await vault.catch_up()
            for _ in range(_POLLS_A_CHECK):
                await self._merge(vault)
                await asyncio.sleep(_POLL_SECONDS)

    async def _merge(self, vault: Vault) -> None:
        tried = None
        async with self._merging:
            while (now := (vault, vault.revision, await asyncio.to_thread(self._revision))) != self._merged:
                if now == tried:
                    raise StoreError("NATS does not hold what it reported")
                tried = now
                entries, revisions = dict(vault.entries), vault.revisions()
                self.unreadable = sum(entry is None for entry in entries.values())
                planned_at, steps = await asyncio.to_thread(self._plan, entries)
                if steps:
                    await self._push(vault, [step for step in steps if not step.merged.matches(step.theirs)], revisions)
                    await self._pull(vault, [step for step in steps if not step.merged.matches(step.ours)], planned_at)
                    await vault.catch_up()
                else:
                    self._merged = now
            await vault.erase_superseded()

    async def _push(self, vault: Vault, steps: Sequence[Step], revisions: Mapping[str, int]) -> None:
        if steps:
            await self._push_models(vault)
        for step in steps:
            await vault.put(step.key, step.merged, revisions.get(step.key))

    async def _push_models(self, vault: Vault) -> None:
        for model in await asyncio.to_thread(self._model_names):
            if not await vault.has_model(model) and (files := await asyncio.to_thread(self._model, model)):
                await vault.put_model(files)

    async def _pull(self, vault: Vault, steps: Sequence[Step], planned_at: int) -> None:
        needed = {step.merged.voice.model for step in steps if step.merged.voice}
        stored = {model: await asyncio.to_thread(self._model, model) for model in needed}
        models = {model: files or await vault.model(model) for model, files in stored.items()}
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
    with suppress(*TROUBLE, StoreError):
        await race(work, asyncio.sleep(_REQUEST_PATIENCE_SECONDS))
