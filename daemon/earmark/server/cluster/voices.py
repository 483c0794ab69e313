"""Keeps this replica's store of voices in step with the cluster's.

Every change is made in the store first, by the daemon or the command line. So it is safe on disk without NATS.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from typing import Any, NoReturn

import numpy as np
from nats.aio.client import Client

from earmark.errors import StoreError
from earmark.server.cluster.link import TROUBLE
from earmark.server.cluster.merge import Entry, Step, Voice, key_of, plan
from earmark.server.cluster.names import Names
from earmark.server.cluster.tasks import race
from earmark.server.cluster.vault import Vault
from earmark.speakers.model import ModelFiles
from earmark.speakers.store import LONGEST_NAME, Contents, Store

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
                if steps := await asyncio.to_thread(self._plan, entries):
                    await self._push(vault, [step for step in steps if step.move == "push"], revisions)
                    await self._pull(vault, [step for step in steps if step.move != "push"])
                    await vault.catch_up()
                else:
                    self._merged = now
            await vault.erase_superseded()

    async def _push(self, vault: Vault, steps: Sequence[Step], revisions: Mapping[str, int]) -> None:
        for model in _models(steps):
            if not await vault.has_model(model) and (files := await asyncio.to_thread(self._model, model)):
                await vault.put_model(files)
        written = [step for step in steps if await vault.put(step.key, step.entry, revisions.get(step.key))]
        await asyncio.to_thread(self._apply, written, {})

    async def _pull(self, vault: Vault, steps: Sequence[Step]) -> None:
        stored = {model: await asyncio.to_thread(self._model, model) for model in _models(steps)}
        models = {model: files or await vault.model(model) for model, files in stored.items()}
        await asyncio.to_thread(self._apply, steps, models)

    def _revision(self) -> int:
        with self._store.reading() as contents:
            return contents.revision

    def _model(self, model: str) -> ModelFiles | None:
        with self._store.reading() as contents:
            return contents.model(model) if model in contents.model_names() else None

    def _plan(self, theirs: Mapping[str, Entry | None]) -> list[Step]:
        with self._store.reading() as contents:
            ours = {key_of(voiceprint.name): Voice.of(voiceprint) for voiceprint in contents.voiceprints()}
            agreed = contents.agreed(self._names.cluster)
        return list(plan(ours, agreed, theirs))

    def _apply(self, steps: Sequence[Step], models: Mapping[str, ModelFiles]) -> None:
        if not steps:
            return
        with self._store.writing() as contents:
            for step in steps:
                if step.move in ("push", "agree") or _adopt(contents, step, models):
                    contents.agree(self._names.cluster, step.key, step.entry.version)


def _adopt(contents: Contents, step: Step, models: Mapping[str, ModelFiles]) -> bool:
    """Take the cluster's entry, unless ours has changed since the step was planned."""
    theirs = step.entry.voice
    name = next(voice.name for voice in (step.ours, theirs) if voice)
    if ((found := contents.find(name)) and Voice.of(found)) != step.ours:
        return False
    if step.move == "step-aside":
        others = (f"{name[: LONGEST_NAME - 10]} ({number})" for number in count(2))
        contents.rename(name, other := next(other for other in others if not contents.find(other)))
        log.warning("%r was enrolled both here and on another replica; this one's voiceprint is now %r", name, other)
    if theirs:
        contents.put(name, models[theirs.model], np.frombuffer(theirs.evidence, "<f4"), theirs.enrolled_at)
    else:
        contents.remove(name)
    return True


def _models(steps: Sequence[Step]) -> set[str]:
    return {step.entry.voice.model for step in steps if step.entry.voice}


async def _attempt(work: Coroutine[Any, Any, None]) -> None:
    """What a request leaves undone, the poll does later, and it reports any fault."""
    with suppress(*TROUBLE, StoreError):
        await race(work, asyncio.sleep(_REQUEST_PATIENCE_SECONDS))
