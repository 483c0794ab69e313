import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from earmark.errors import SpeakerError, StoreError
from earmark.speakers.embedding.model import ModelFiles
from earmark.speakers.lineage import key_of
from earmark.speakers.store import Store

MODEL = ModelFiles("1" * 16, "test", "{}", b"weights of the model" * 1000)
WRITER = """
import sys, pathlib, numpy as np
from earmark.speakers.embedding.model import ModelFiles
from earmark.speakers.store import Store
store, model = Store(pathlib.Path(sys.argv[1])), ModelFiles("2" * 16, "other", "{}", b"")
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data" / "speakers.sqlite")


def put(store, name, seed=0):
    evidence = np.random.default_rng(seed).random(300, np.float32)
    with store.writing() as contents:
        contents.put(name, MODEL, evidence)
    return evidence


def names(store):
    with store.reading() as contents:
        return [voiceprint.name for voiceprint in contents.voiceprints()]


def test_reading_creates_nothing(store):
    assert names(store) == []
    assert not store.path.parent.exists()


def test_only_its_owner_can_read_it(store):
    put(store, "Ana")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store.path.parent, store.path)] == [0o700, 0o600]


@pytest.mark.parametrize("name", ["'); DROP TABLE voices; --", "../a/b", "عائشہ", "two\nlines", "007", "unknown", "🎤"])
def test_a_name_is_any_text(store, name):
    evidence = put(store, name)
    with store.reading() as contents:
        assert contents.voiceprint(name).name == name
        assert np.array_equal(contents.voiceprint(name).evidence, evidence)


def test_a_name_is_the_same_however_it_was_typed(store):
    put(store, "Jose\u0301 ")
    put(store, "José")
    assert names(store) == ["José"]


@pytest.mark.parametrize("name", ["", "  ", "unknown-3", "n" * 201, "a\0b", "caf\udce9"])
def test_an_unusable_name_is_refused(store, name):
    with pytest.raises(SpeakerError):
        put(store, name)
    assert names(store) == []


def test_renaming_never_overwrites(store):
    put(store, "Ana"), put(store, "Bea")
    with pytest.raises(SpeakerError, match="'Bea' is enrolled already"), store.writing() as contents:
        contents.rename("Ana", "Bea")
    with store.writing() as contents:
        contents.rename("Ana", "Zoe")
    assert names(store) == ["Bea", "Zoe"]


def test_what_is_removed_is_gone_from_the_disk(store):
    traces = [put(store, "Ana Secret").tobytes()[:64], b"Ana Secret", key_of("Ana Secret").encode(), MODEL.graph[:64]]
    assert all(trace in store.path.read_bytes() for trace in traces)
    with store.writing() as contents:
        contents.remove("Ana Secret")
    left = b"".join(path.read_bytes() for path in store.path.parent.iterdir())
    assert not any(trace in left for trace in traces)


def test_a_writer_killed_midway_loses_nothing_else(store):
    put(store, "Ana")
    size = store.path.stat().st_size
    code = """
with store.writing() as contents:
    contents.remove("Ana")
    for number in range(100):
        contents.put(f"n{number}", model, np.ones(20_000))
    print("midway", flush=True)
    input()
"""
    command = [sys.executable, "-c", WRITER + code, store.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"midway\n"
        writer.kill()
    assert store.path.stat().st_size > size, "the unfinished write must have reached the file"
    assert names(store) == ["Ana"]
    put(store, "Bea")
    assert names(store) == ["Ana", "Bea"]


@pytest.mark.parametrize("room", [0, 5])
def test_a_full_disk_is_named_and_changes_nothing(store, monkeypatch, room):
    def with_little_room(*arguments, connect=sqlite3.connect, **options):
        db = connect(*arguments, **options)
        db.execute(f"PRAGMA max_page_count = {db.execute('PRAGMA page_count').fetchone()[0] + room}")
        return db

    def replace():
        with store.writing() as contents:
            contents.remove("Reception")
            contents.put("Sales", MODEL, np.ones(20_000))

    put(store, "Reception")
    before = store.path.read_bytes()
    with monkeypatch.context() as patches:
        patches.setattr(sqlite3, "connect", with_little_room)
        with pytest.raises(StoreError, match=r"speakers\.sqlite: the disk is full, so nothing was changed"):
            replace()
    assert store.path.read_bytes() == before
    replace()
    assert names(store) == ["Sales"]


def test_processes_write_side_by_side(store):
    code = """
for number in range(15):
    with store.writing() as contents:
        contents.put(f"{sys.argv[2]}{number}", model, np.ones(9))
"""
    writers = [subprocess.Popen([sys.executable, "-c", WRITER + code, store.path, prefix]) for prefix in "ab"]
    counts = []
    while any(writer.poll() is None for writer in writers):
        counts.append(len(names(store)))
    assert [writer.returncode for writer in writers] == [0, 0]
    assert counts == sorted(counts)
    assert len(names(store)) == 30


@pytest.mark.parametrize(
    ("change", "cause"), [("user_version = 2", "has format 2.*upgrade"), ("application_id = 5", "not a file of")]
)
def test_a_newer_or_foreign_file_is_left_alone(store, change, cause):
    put(store, "Ana")
    with closing(sqlite3.connect(store.path)) as db:
        db.execute(f"PRAGMA {change}")
    before = store.path.read_bytes()
    with pytest.raises(StoreError, match=cause):
        put(store, "Bea")
    assert store.path.read_bytes() == before


def test_a_copy_brings_the_model_and_a_clash_copies_nobody(store, tmp_path):
    other = Store(tmp_path / "other")
    put(store, "Ana", 1), put(store, "Bea", 2), put(other, "Bea", 3)
    with pytest.raises(SpeakerError, match="'Bea' is enrolled already"):
        other.copy_from(store)
    assert names(other) == ["Bea"]
    assert other.copy_from(store, replace=True) == other.copy_from(store) == ["Ana", "Bea"]
    fresh = Store(tmp_path / "fresh")
    assert fresh.copy_from(store, ["Ana"]) == ["Ana"]
    with fresh.reading() as contents:
        assert contents.model(MODEL.id) == MODEL
