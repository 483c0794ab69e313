"""Random histories of changes, crashes and losses, on real stores, checked against what each change had seen.

The oracle shares nothing with the merge. It numbers the changes, and keeps sets of those numbers.
"""

import asyncio
import random
import sqlite3
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np
import pytest

from earmark.cluster.names import Names
from earmark.cluster.voice_merge import Entry
from earmark.cluster.voice_sync import VoiceSync
from earmark.speakers import lineage
from earmark.speakers.embedding.model import ModelFiles
from earmark.speakers.store import Store

MODEL = ModelFiles("1" * 16, "test", "{}", b"")
NAMES = ["Reception", "Sales"]
SEEDS, ACTIONS = 150, 40


class CrashError(Exception):
    pass


class Bucket:
    """Stands in for `VoiceBuckets`. It is its own live copy, and has every model."""

    def __init__(self, values=()):
        self.values = dict(values)
        self.after_write = []
        """What happens after each of the next writes."""

    @property
    def entries(self):
        return {key: Entry.model_validate_json(text) for key, (_, text) in self.values.items()}

    @property
    def revision(self):
        return max(self.revisions().values(), default=0)

    def revisions(self):
        return {key: revision for key, (revision, _) in self.values.items()}

    async def put(self, key, entry, revision):
        if self.revisions().get(key) != revision:
            return False
        self.values[key] = self.revision + 1, entry.model_dump_json()
        assert self.revision < 1000, "the replicas never settle"
        if self.after_write:
            await self.after_write.pop()()
        return True

    async def has_model(self, model):
        return True

    async def model(self, model):
        return MODEL

    async def catch_up(self):
        pass

    async def erase_superseded(self):
        pass


class Evidence(NamedTuple):
    """The changes that a store or NATS has met. A merge that crashed may have passed on any part of them."""

    surely: frozenset = frozenset()
    maybe: frozenset = frozenset()

    def __or__(self, other):
        return Evidence(self.surely | other.surely, self.maybe | other.maybe)


class World:
    def __init__(self, folder, size=3):
        self.stores = [Store(folder / str(index)) for index in range(size)]
        self.bucket = Bucket()
        self.heard = dict.fromkeys([*self.stores, "nats"], Evidence())
        self.backups = {holder: [] for holder in self.heard}
        self._numbers = count(1)
        self.replaced = {}
        """For each change, the voiceprint that the user replaced or removed, and all of that one's forebears."""
        self.enrolled_as, self.moved_to, self.obsolete_at = {}, {}, {}

    async def start(self):
        self.back_up("nats")
        for store in self.stores:
            with store.writing():
                pass
            await self.merge(store)
            self.back_up(store)
        return self

    def held(self, store):
        with store.reading() as contents:
            return {voiceprint.name: int(voiceprint.evidence[0]) for voiceprint in contents.voiceprints()}

    def obsolete(self, changes):
        return {old for change in changes for old in self.replaced[change]}

    def enrol(self, store, name):
        """A voiceprint's evidence is its change's number."""
        number = self._change(store, name)
        self.enrolled_as[number], self.moved_to[number] = name, {name}
        self.obsolete_at[number] = self.obsolete(self.heard[store].surely)
        with store.writing() as contents:
            contents.put(name, MODEL, np.float32([number]))
        return number

    def remove(self, store, name):
        self._change(store, name)
        with store.writing() as contents:
            contents.remove(name)

    def _change(self, store, name):
        number, old = next(self._numbers), self.held(store).get(name)
        self.replaced[number] = {old, *self.replaced[old]} if old else set()
        self.heard[store] |= Evidence({number}, {number})
        return number

    async def merge(self, store, *after_writes):
        """Each merge is by a daemon that has just started."""
        before, self.bucket.after_write = self.held(store), [*reversed(after_writes)]
        self._may_have_met(store)
        try:
            await VoiceSync(Names("test"), 1, store)._merge(self.bucket)
            self.heard[store] = self.heard["nats"] = self.heard[store] | self.heard["nats"]
        finally:
            self.bucket.after_write = []
            self._may_have_met(store)
            after = self.held(store)
            for name, number in after.items():
                self.moved_to[number].add(name)
            lost = {*before.values()} - {*after.values()} - self.obsolete(self.replaced)
            assert not lost, "a voiceprint that nobody replaced was lost"

    def _may_have_met(self, store):
        for one, other in ((store, "nats"), ("nats", store)):
            self.heard[one] |= Evidence(maybe=self.heard[other].maybe)

    def back_up(self, holder):
        data = dict(self.bucket.values) if holder == "nats" else holder.path.read_bytes()
        self.backups[holder].append((data, self.heard[holder]))

    def restore(self, holder, backup):
        data, self.heard[holder] = backup
        if holder == "nats":
            self.bucket = Bucket(data)
        else:
            holder.path.write_bytes(data)

    async def settle(self, order):
        for store in [*order, *order]:
            await self.merge(store)
        held = self.held(order[0])
        assert all(self.held(store) == held for store in order), "the replicas differ"
        return held

    def slow_path(self, held):
        surely, maybe = self.heard["nats"]
        numbers = {*held.values()}
        assert len(numbers) == len(held), "a voiceprint has two names"
        assert numbers >= (surely & {*self.enrolled_as}) - self.obsolete(maybe), "a voiceprint was lost"
        assert not numbers & self.obsolete(surely), "an older voiceprint came back"
        for name, number in held.items():
            assert name == self.enrolled_as[number] or self._rivals(number), "a voiceprint was renamed for nothing"

    def _rivals(self, number):
        return [
            other
            for other, names in self.moved_to.items()
            if other != number and self.enrolled_as[number] in names
            if other not in self.obsolete_at[number] and number not in self.obsolete_at[other]
        ]


async def live(world, rng):
    def change(store):
        names = [*world.held(store)]
        if names and rng.random() < 0.35:
            world.remove(store, rng.choice(names))
        else:
            world.enrol(store, rng.choice(NAMES + names))

    async def go_on():
        pass

    async def crash():
        raise CrashError

    async def change_meanwhile():
        change(store)

    async def merge_meanwhile():
        await world.merge(rng.choice([other for other in world.stores if other is not store]))

    for _ in range(ACTIONS):
        store = rng.choice(world.stores)
        holder = rng.choice([store, "nats", "nats"])
        match rng.choices(["change", "merge", "upset", "back up", "restore", "clone"], [7, 6, 3, 2, 3, 0.5])[0]:
            case "change":
                change(store)
            case "merge":
                await world.merge(store)
            case "upset":
                upset = rng.choice([crash, crash, change_meanwhile, merge_meanwhile])
                with suppress(CrashError):
                    await world.merge(store, *[go_on] * rng.randrange(2), upset)
            case "back up":
                world.back_up(holder)
            case "restore":  # The first backup is empty.
                world.restore(holder, rng.choice(world.backups[holder]))
            case "clone":
                world.restore(store, rng.choice(world.backups[rng.choice(world.stores)]))
    world.slow_path(await world.settle(rng.sample(world.stores, len(world.stores))))


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    """No wait for the disk or for a thread."""
    connect = sqlite3.connect

    def unsynced(*arguments, **options):
        db = connect(*arguments, **options)
        db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        return db

    async def at_once(function, *arguments):
        return function(*arguments)

    monkeypatch.setattr(sqlite3, "connect", unsynced)
    monkeypatch.setattr(asyncio, "to_thread", at_once)


def in_a_world(story, folder):
    async def tell():
        await story(await World(folder).start())

    asyncio.run(tell())


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_history_loses_a_voiceprint_or_brings_an_older_one_back(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(lineage.secrets, "token_bytes", random.Random(f"ids {seed}").randbytes)
    in_a_world(lambda world: live(world, random.Random(seed)), tmp_path)


def test_a_conflict_keeps_both_and_the_name_keeps_its_meaning_through_a_loss(tmp_path, caplog):
    async def story(world):
        first, second, third = world.stores
        one, other = world.enrol(first, "Sales"), world.enrol(second, "Sales")
        world.back_up(second)
        world.restore(third, world.backups[second][-1])
        assert await world.settle([first, second]) == {"Sales": one, "Sales (2)": other}
        assert "this one's is now 'Sales (2)'" in caplog.text
        world.restore("nats", world.backups["nats"][0])
        assert await world.settle([third, first, second]) == {"Sales": one, "Sales (2)": other}

    in_a_world(story, tmp_path)


@pytest.mark.parametrize("order", [1, -1])
def test_an_enrolment_outlives_a_removal_that_crossed_it(tmp_path, order):
    async def story(world):
        world.enrol(world.stores[0], "Sales")
        await world.settle(world.stores)
        world.remove(world.stores[0], "Sales")
        newer = world.enrol(world.stores[1], "Sales")
        assert await world.settle(world.stores[::order]) == {"Sales": newer}

    in_a_world(story, tmp_path)


def test_a_voice_may_get_its_old_name_back(tmp_path):
    async def story(world):
        number = world.enrol(world.stores[0], "Sales")
        for store, names in zip(world.stores, [("Sales", "Desk"), ("Desk", "Sales"), ("Sales", "Sales")], strict=True):
            with store.writing() as contents:
                contents.rename(*names)
            world.replaced[number] = {number}
            assert await world.settle(world.stores) == {names[1]: number}

    in_a_world(story, tmp_path)


def test_one_file_imported_twice_is_one_voice_and_outlives_the_removal_of_one_copy(tmp_path):
    async def story(world):
        first, second, third = world.stores
        number = world.enrol(first, "Sales")
        second.copy_from(first)
        await world.settle([first, third])
        world.remove(third, "Sales")
        assert await world.settle([second, first]) == {"Sales": number}
        assert await world.settle(world.stores) == {"Sales": number}
        world.remove(third, "Sales")
        assert await world.settle(world.stores[::-1]) == {}

    in_a_world(story, tmp_path)


@pytest.mark.parametrize(("changes", "is_kept"), [(5, False), (6, True)])
def test_a_past_is_bounded_and_what_it_forgets_is_kept(tmp_path, monkeypatch, changes, is_kept):
    monkeypatch.setattr(lineage, "LONGEST_PAST", 5)

    async def story(world):
        busy, away, _ = world.stores
        world.enrol(busy, "Sales")
        newest = old = world.enrol(busy, "Sales")
        await world.settle(world.stores)
        for _ in range(changes):
            newest = world.enrol(busy, "Sales")
        world.restore("nats", world.backups["nats"][0])
        assert await world.settle([busy, away]) == {"Sales": newest} | ({"Sales (2)": old} if is_kept else {})
        assert max(len(entry.past) for entry in world.bucket.entries.values()) == 5

    in_a_world(story, tmp_path)
