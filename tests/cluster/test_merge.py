"""Reconciling stores of voices, through a real NATS server."""

import asyncio
import hashlib
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import nats
import numpy as np
import pytest

from earmark.server.cluster.merge import Entry, Voice, key_of, plan
from earmark.server.cluster.names import Names
from earmark.server.cluster.tasks import stop
from earmark.server.cluster.voices import Voices
from earmark.speakers.model import ModelFiles
from earmark.speakers.store import Store, Version
from tests.cluster.support import Nats
from tests.telephony.callers import new_id

GRAPH = bytes(range(256)) * 5000
MODEL = ModelFiles(hashlib.sha256(GRAPH).hexdigest()[:16], "theirs", "a card", GRAPH)
WHEN = datetime(2026, 12, 31, tzinfo=UTC)
FORMAT_1 = (
    b'{"format":1,"generation":2,"voice":{"name":"Ana","model":"0123456789abcdef",'
    b'"evidence":"AACAPwAAIMA=","enrolled_at":"2026-12-31T00:00:00Z"}}'
)


def voice(number):
    return number and Voice(name="Ana", model=MODEL.id, evidence=np.float32(number).tobytes(), enrolled_at=WHEN)


def entry(generation, number):
    return Entry(generation=generation, voice=voice(number))


@pytest.mark.parametrize(
    ("ours", "agreed", "theirs", "move", "result"),
    [
        pytest.param(1, (1, 1), (1, 1), None, None, id="nothing new"),
        pytest.param(None, (2, None), (2, None), None, None, id="long gone"),
        pytest.param(1, None, None, "push", (1, 1), id="enrolled here"),
        pytest.param(None, None, (1, 1), "pull", (1, 1), id="enrolled there"),
        pytest.param(2, (1, 1), (1, 1), "push", (2, 2), id="changed here"),
        pytest.param(1, (1, 1), (2, 2), "pull", (2, 2), id="changed there"),
        pytest.param(None, (1, 1), (1, 1), "push", (2, None), id="removed here"),
        pytest.param(1, (1, 1), (2, None), "pull", (2, None), id="removed there"),
        pytest.param(1, None, (1, 1), "agree", (1, 1), id="imported on both sides"),
        pytest.param(2, (1, 1), (2, 3), "step-aside", (2, 3), id="changed on both sides"),
        pytest.param(2, (1, 1), (2, None), "push", (3, 2), id="changed here and removed there"),
        pytest.param(None, (1, 1), (2, 2), "pull", (2, 2), id="removed here and changed there"),
        pytest.param(2, (2, 2), None, "push", (2, 2), id="NATS lost it"),
        pytest.param(2, (2, 2), (1, 1), "push", (2, 2), id="NATS has an old one"),
        pytest.param(None, (2, None), (1, 1), "push", (2, None), id="NATS has a removed one"),
        pytest.param(1, (1, 1), (1, 2), "step-aside", (1, 2), id="NATS lost it, and the name was taken"),
    ],
)
def test_each_history_has_its_step(ours, agreed, theirs, move, result):
    steps = plan(
        {"key": voice(ours)} if ours else {},
        {"key": entry(*agreed).version} if agreed else {},
        {"key": entry(*theirs)} if theirs else {},
    )
    assert [(step.move, step.entry) for step in steps] == ([(move, entry(*result))] if move else [])


def test_format_1_is_read_and_written_as_it_always_was():
    found = Entry.model_validate_json(FORMAT_1)
    assert np.frombuffer(found.voice.evidence, "<f4").tolist() == [1, -2.5]
    assert (found.voice.name, found.voice.enrolled_at) == ("Ana", WHEN)
    assert found.version == Version(2, "c081255ca83d8494cc977e27a843fe0d")
    assert key_of("Ana") == "dea210f058b407db5c1b5ea89b2e42a5"
    assert found.model_dump_json().encode() == FORMAT_1


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Nats(tmp_path_factory.mktemp("nats")) as running:
        yield running


@pytest.fixture
def name():
    return new_id()


@asynccontextmanager
async def joined(server, name, store):
    """After one merge."""
    voices = Voices(Names(name), 1, store)
    async with await nats.connect(server.url) as client:
        keeping = asyncio.create_task(voices.keep(client))
        try:
            while not (voices.is_connected or keeping.done()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            async with voices.in_step(to_change=False):
                yield voices, await client.jetstream().key_value(f"{name}-voices")
        finally:
            await stop(keeping)


def merge(server, name, *stores):
    async def each():
        for store in stores:
            async with joined(server, name, store):
                pass

    asyncio.run(each())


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


@pytest.mark.parametrize("value", [json.dumps({"format": 2, "voice": None}).encode(), b"\xff", FORMAT_1])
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
