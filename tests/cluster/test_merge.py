"""Reconciling stores of voices, through a real NATS server."""

import asyncio
import hashlib
import json
import shutil
from datetime import UTC, datetime

import nats
import numpy as np
import pytest

from earmark.cluster.names import Names
from earmark.cluster.voice_buckets import VoiceBuckets
from earmark.cluster.voice_merge import Entry, Voice
from earmark.errors import StoreError
from earmark.speakers.embedding.model import ModelFiles
from earmark.speakers.lineage import key_of
from earmark.speakers.store import Store
from tests.cluster.support import Nats, joined, merge
from tests.telephony.callers import new_id

GRAPH = bytes(range(256)) * 5000
MODEL = ModelFiles(hashlib.sha256(GRAPH).hexdigest()[:16], "theirs", "a card", GRAPH)
WHEN = datetime(2026, 12, 31, tzinfo=UTC)
MISPLACED = (
    b'{"format":1,"generation":2,"voice":{"name":"Ana","model":"0123456789abcdef",'
    b'"evidence":"AACAPwAAIMA=","enrolled_at":"2026-12-31T00:00:00Z"}}'
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Nats(tmp_path_factory.mktemp("nats")) as running:
        yield running


@pytest.fixture
def name():
    return new_id()


def store_with(path, **evidence):
    with (store := Store(path)).writing() as contents:
        for name, number in evidence.items():
            contents.put(name, MODEL, np.float32([number]), WHEN)
    return store


def held(store):
    with store.reading() as contents:
        return {voiceprint.name: voiceprint.evidence.item() for voiceprint in contents.voiceprints()}


def test_stores_that_join_pool_their_voices_and_models_and_keep_both_of_a_clash(server, name, tmp_path):
    one, other = store_with(tmp_path / "one", Ana=1, Bea=2), store_with(tmp_path / "other", Ana=3, Bea=2, Carl=4)
    empty = Store(tmp_path / "empty")
    merge(server, name, one, other, one, empty)
    assert held(one) == held(other) == held(empty) == {"Ana": 1, "Ana (2)": 3, "Bea": 2, "Carl": 4}
    with empty.reading() as contents:
        assert contents.model(MODEL.id) == MODEL
        assert contents.voiceprint("Carl").enrolled_at == WHEN


def test_a_replica_that_was_away_does_not_bring_a_removed_voice_back(server, name, tmp_path):
    one, away = store_with(tmp_path / "one", Ana=1, Bea=2), Store(tmp_path / "away")
    merge(server, name, one, away)
    with one.writing() as contents:
        contents.remove("Ana")
    merge(server, name, one, away, one)
    assert held(one) == held(away) == {"Bea": 2}


def remove(store, name):
    with store.writing() as contents:
        contents.remove(name)


def restart(server, data=None):
    """With a copy of its earlier data, or with none."""
    server.kill()
    shutil.rmtree(server.folder)
    if data:
        shutil.copytree(data, server.folder)
    server.start()


@pytest.mark.parametrize("newcomer_is_first", [True, False])
def test_after_a_loss_old_records_leave_a_newcomers_voices_alone(server, name, tmp_path, newcomer_is_first):
    away = Store(tmp_path / "away")
    for number in (1, 2):
        merge(server, name, store_with(away.path, Reception=number, Sales=number))
    remove(away, "Sales")
    merge(server, name, away)
    restart(server)

    newcomer = store_with(tmp_path / "newcomer", Reception=3, Sales=4)
    order, first, second = ([newcomer, away], 3, 2) if newcomer_is_first else ([away, newcomer], 2, 3)
    merge(server, name, *order, *order)
    assert held(away) == held(newcomer) == {"Reception": first, "Reception (2)": second, "Sales": 4}


def test_a_backup_of_nats_or_of_a_store_brings_nothing_old_back(server, name, tmp_path):
    one, other = store_with(tmp_path / "one", Reception=1, Sales=2), Store(tmp_path / "other")
    merge(server, name, one, other)
    restored = Store(shutil.copy(one.path, tmp_path / "restored"))
    server.process.terminate()
    server.process.wait()
    shutil.copytree(server.folder, tmp_path / "nats")
    server.start()
    remove(store_with(one.path, Reception=3), "Sales")
    merge(server, name, one)

    restart(server, tmp_path / "nats")
    merge(server, name, empty := Store(tmp_path / "empty"))
    assert held(empty) == {"Reception": 1, "Sales": 2}
    merge(server, name, restored, one, other, restored, empty)
    assert held(one) == held(other) == held(restored) == held(empty) == {"Reception": 3}


def test_a_bucket_that_is_made_anew_under_a_replica_is_noticed(server, name):
    async def replace():
        async with await nats.connect(server.url) as client:
            jetstream = client.jetstream()
            buckets = await VoiceBuckets.open(jetstream, Names(name), 1)
            await buckets.catch_up()
            await jetstream.delete_key_value(f"{name}-voices")
            await VoiceBuckets.open(jetstream, Names(name), 1)
            await buckets.catch_up()

    with pytest.raises(StoreError, match="NATS has lost"):
        asyncio.run(replace())


def write_as_format_1(server, name, speaker, generation, number):
    """As a replica of release 0.1.0 does."""
    voice = number and Voice(name=speaker, model=MODEL.id, evidence=np.float32(number).tobytes(), enrolled_at=WHEN)
    entry = Entry(format=1, generation=generation, voice=voice)

    async def write():
        async with await nats.connect(server.url) as client:
            buckets = await VoiceBuckets.open(client.jetstream(), Names(name), 1)
            await buckets.put_model(MODEL)
            bucket = await client.jetstream().key_value(f"{name}-voices")
            await bucket.put(key_of(speaker), entry.model_dump_json(include={"format", "generation", "voice"}).encode())

    asyncio.run(write())


def format_of(server, name, speaker):
    async def read():
        async with await nats.connect(server.url) as client:
            return await (await client.jetstream().key_value(f"{name}-voices")).get(key_of(speaker))

    return json.loads(asyncio.run(read()).value)["format"]


def test_an_old_replicas_changes_arrive_and_stay_in_its_format(server, name, tmp_path):
    store = Store(tmp_path / "one")
    for generation, number in [(1, 1), (3, 2), (4, None), (5, 1)]:
        write_as_format_1(server, name, "Sales", generation, number)
        merge(server, name, store)
        assert held(store) == ({"Sales": number} if number else {})
        assert format_of(server, name, "Sales") == 1
    merge(server, name, store_with(store.path, Sales=3))
    assert (held(store), format_of(server, name, "Sales")) == ({"Sales": 3}, 2)


@pytest.mark.parametrize(("number", "result"), [(None, {"Sales": 1}), (2, {"Sales": 2, "Sales (2)": 1})])
def test_no_generation_in_format_1_erases_a_later_releases_enrolment(server, name, tmp_path, number, result):
    merge(server, name, store := store_with(tmp_path / "one", Sales=1))
    write_as_format_1(server, name, "Sales", 9, number)
    merge(server, name, store)
    assert held(store) == result


@pytest.mark.parametrize("generation", [1, 2])
def test_a_record_in_format_1_that_was_replaced_stays_so(server, name, tmp_path, generation):
    write_as_format_1(server, name, "Sales", 2, 2)
    merge(server, name, store := Store(tmp_path / "one"))
    merge(server, name, store_with(store.path, Sales=3))
    write_as_format_1(server, name, "Sales", generation, generation)
    merge(server, name, store, empty := Store(tmp_path / "empty"))
    assert held(store) == held(empty) == {"Sales": 3}


@pytest.mark.parametrize("value", [json.dumps({"format": 3, "voice": None}).encode(), b"\xff", MISPLACED])
def test_a_value_that_is_later_damaged_or_misplaced_is_counted_and_left_alone(server, name, tmp_path, value):
    store = store_with(tmp_path / "one", Bea=1)

    async def spoil():
        async with joined(server, name, store) as (voices, bucket):
            await bucket.put(key_of("Bea"), value)
            async with voices.in_step(to_change=True):
                store_with(store.path, Bea=2, Carl=3)
            assert voices.unreadable == 1
            assert (await bucket.get(key_of("Bea"))).value == value
            assert b"Carl" in (await bucket.get(key_of("Carl"))).value

    asyncio.run(spoil())
    assert held(store) == {"Bea": 2, "Carl": 3}
