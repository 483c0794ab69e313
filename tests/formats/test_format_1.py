"""What release 0.1.0 stored opens whole, and means what it meant. `make.py` says how the samples were made."""

import asyncio
import base64
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import nats
import numpy as np
import pytest

from earmark import Classifier, Settings
from earmark.cluster.connection import open_bucket
from earmark.common.units import RATE
from earmark.custom.card import CustomCard
from earmark.language.codes import CODES
from earmark.language.whisper.adapter import AdapterCard
from earmark.speakers.embedding.model import SpeakerCard
from earmark.speakers.store import Store
from earmark.traits.model import VoiceCard
from tests.cluster.support import Nats, merge
from tests.formats import probes
from tests.support.daemon import Daemon, wait_for
from tests.telephony.callers import new_id

SAMPLES = Path(__file__).with_name("1")
EXPECTED = json.loads((SAMPLES / "expected.json").read_text("utf-8"))
RESERVE = "Réserve / 2"
CARDS = {
    "accent-gru": CustomCard,
    "adapter": AdapterCard,
    "language-svm": CustomCard,
    "speaker-model": SpeakerCard,
    "voice-model": VoiceCard,
}


def as_far_as(stored, found):
    """Without the fields that later releases have added."""
    if isinstance(stored, dict) and isinstance(found, dict):
        return {key: as_far_as(value, found[key]) for key, value in stored.items()}
    if isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        return [*map(as_far_as, stored, found)]
    return found


def heard(language, tmp_path, **settings):
    classifier = Classifier(Settings(data_dir=tmp_path, language={"model": "light"}, **settings))
    *_, end = classifier.stream_events([probes.speech(language, seconds=4)], rate=RATE)
    return end.results


def copied(sample, folder):
    folder.mkdir(exist_ok=True)
    return Store(shutil.copy(SAMPLES / sample, folder / "speakers.sqlite"))


@pytest.mark.parametrize("sample", CARDS)
def test_a_card_keeps_every_field(sample):
    stored = json.loads((SAMPLES / sample / "card.json").read_text())
    assert as_far_as(stored, CARDS[sample].read(SAMPLES / sample).model_dump(mode="json")) == stored


@pytest.mark.parametrize(
    ("sample", "probe"),
    [
        ("accent-gru", probes.custom),
        ("language-svm", probes.custom),
        ("speaker-model", probes.speaker),
        ("voice-model", probes.voice),
    ],
)
def test_a_model_gives_the_same_numbers(sample, probe):
    expected = {name: pytest.approx(values, abs=0.002) for name, values in EXPECTED[sample].items()}
    assert probe(SAMPLES / sample) == expected


def test_an_adapter_gives_the_same_scores(tmp_path):
    """But for int8's rounding, which differs between processors."""
    found, expected = probes.adapter(SAMPLES / "adapter", tmp_path), EXPECTED["adapter"]
    errors = np.subtract(found["languages"], expected["languages"])
    assert np.abs(np.delete(errors, CODES.index("zh"))).max() < 0.3  # It now shares its score with Cantonese.
    assert found["gender"] + found["age"] == pytest.approx(expected["gender"] + expected["age"], abs=0.02)


@pytest.mark.parametrize("language", probes.TURNS)
def test_a_users_models_still_know_their_classes(tmp_path, language):
    results = heard(language, tmp_path, models=[SAMPLES / "language-svm", SAMPLES / "accent-gru"])
    assert results["language"].top == results["accent"].top == language


@pytest.mark.parametrize(("sample", "english"), [("speakers.sqlite", "Reception"), ("replica.sqlite", "Sales")])
def test_a_store_has_its_voices_and_names_them_through_its_own_models(tmp_path, sample, english):
    store = copied(sample, tmp_path)
    assert probes.voiceprints(store.path) == EXPECTED[sample]
    assert [heard(language, tmp_path)["speaker"].top for language in ("en", "ru")] == [english, RESERVE]
    assert store.path.read_bytes() == (SAMPLES / sample).read_bytes()


@pytest.mark.parametrize("sample", ["speakers.sqlite", "replica.sqlite"])
def test_a_store_can_be_imported_and_changed_and_stays_in_its_format(tmp_path, sample):
    store, other = copied(sample, tmp_path), Store(tmp_path / "other")
    other.copy_from(store)
    for names in ((RESERVE, "Desk"), ("Desk", RESERVE)):
        with store.writing() as contents:
            contents.rename(*names)
    assert probes.voiceprints(store.path) == probes.voiceprints(other.path) == EXPECTED[sample]
    with closing(sqlite3.connect(store.path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Nats(tmp_path_factory.mktemp("nats")) as running:
        yield running


@pytest.fixture
def cluster(server):
    """The name of one whose buckets hold the samples."""

    async def fill():
        async with await nats.connect(server.url) as client:
            for kind, values in json.loads((SAMPLES / "buckets.json").read_text()).items():
                bucket = await open_bucket(client.jetstream(), f"{name}-{kind}", 1)
                for key, value in values.items():
                    await bucket.put(key, base64.b64decode(value))

    name = new_id()[:8]
    asyncio.run(fill())
    return name


def replica(folder, cluster):
    """The sample was of a cluster with the default name."""
    store = copied("replica.sqlite", folder)
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE agreed SET cluster = ?", [cluster])
    return store


def test_a_new_replica_gets_a_clusters_voices_models_and_calls(classifier, server, cluster, tmp_path):
    env = {"EARMARK_CLUSTER__NATS": server.url, "EARMARK_CLUSTER__NAME": cluster, "EARMARK_DATA_DIR": str(tmp_path)}
    with Daemon(env=env) as daemon:
        wait_for(lambda: daemon.http.get("/v1/streams/call.42").json().get("end"), "the call's record")
        assert as_far_as(EXPECTED["call"], daemon.http.get("/v1/streams/call.42").json()) == EXPECTED["call"]
        assert daemon.http.get("/v1/streams/call.42/decision?format=text").text == "english"
        wait_for(lambda: daemon.http.get("/v1/speakers").json(), "the voices")
    assert probes.voiceprints(tmp_path / "speakers.sqlite") == EXPECTED["replica.sqlite"]
    assert [heard(language, tmp_path)["speaker"].top for language in ("en", "ru")] == ["Sales", RESERVE]


def test_an_upgraded_replica_refills_an_empty_nats(server, tmp_path):
    cluster = new_id()[:8]
    merge(server, cluster, upgraded := replica(tmp_path, cluster), empty := Store(tmp_path / "empty"))
    assert probes.voiceprints(upgraded.path) == probes.voiceprints(empty.path) == EXPECTED["replica.sqlite"]


def test_what_a_replica_changed_just_before_its_upgrade_replaces_what_it_had_agreed_to(server, cluster, tmp_path):
    changed, other = replica(tmp_path / "changed", cluster), replica(tmp_path / "other", cluster)
    with closing(sqlite3.connect(changed.path)) as db, db:
        db.execute("UPDATE voices SET evidence = ? WHERE name = 'Sales'", [np.ones(10, "<f4").tobytes()])
        db.execute("DELETE FROM voices WHERE name = ?", [RESERVE])
    merge(server, cluster, changed, other)
    expected = {"Sales": EXPECTED["replica.sqlite"]["Sales"] | {"evidence": [1] * 10}}
    assert probes.voiceprints(changed.path) == probes.voiceprints(other.path) == expected
