import random
import re
import shutil
import sqlite3
import stat
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest
from pydantic import ValidationError

from earmark import Settings
from earmark.errors import StoreError
from earmark.events import Status
from earmark.history.calls import Label, Search, Summary, key_of
from earmark.history.database import HISTORY_FILE, Database
from earmark.history.entry import Change
from earmark.history.names import REMOVED, follow_voices
from earmark.history.store import HistoryStore
from earmark.speakers.registry import SpeakerRegistry
from tests.history.support import NOON, entry_of, events_of, keep, on_disk
from tests.support.needs import ROOT

HOUR = timedelta(hours=1)


@pytest.fixture
def store(tmp_path):
    return HistoryStore(Database(tmp_path))


@pytest.fixture
def keys(store):
    return keep(
        store,
        events_of("a", "es", caller="+1 555 0100", name="JOSÉ [50%*]"),
        events_of("b", "en", at=NOON + HOUR, confidence=0.9),
        events_of("a", None, at=NOON + 2 * HOUR, confidence=0),
        events_of("c", "en", at=NOON + 3 * HOUR, finally_heard="es"),
        events_of("c:outbound", "en", at=NOON + 4 * HOUR),
    )


def found(store, keys, **search):
    return [keys.index(call.key) for call in store.page(Search(**search)).calls]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ({"q": "", "route": ""}, [4, 3, 2, 1, 0]),
        ({"stream": "a"}, [2, 0]),
        ({"q": "555 01"}, [0]),
        ({"q": "josé [50%*"}, [0]),
        ({"q": "?"}, []),
        ({"q": "' OR 1 --"}, []),
        ({"language": "English", "until": "2027-01-01T16:00"}, [3, 1]),
        ({"language": "None"}, [2]),
        ({"since": "2027-01-01T15:00:00 01:00", "reason": "Confident"}, [4, 3]),
        ({"since": "0001-01-01", "until": "9999-12-31", "route": "default"}, [2]),
        ({"review": True}, [3, 2, 1, 0]),
    ],
)
def test_a_search_finds_what_it_names(store, keys, search, expected):
    assert found(store, keys, **search) == expected


@pytest.mark.parametrize(
    "search", [{"cursor": "x"}, {"cursor": "0" * 16, "review": True}, {"language": "en,es"}, {"since": "2027"}]
)
def test_a_search_that_makes_no_sense_is_refused(search):
    with pytest.raises(ValidationError):
        Search(**search)


@pytest.mark.parametrize("review", [False, True])
def test_pages_give_every_call_once_even_if_many_began_together(store, review):
    chance = random.Random(0)
    calls = (
        events_of("a", at=NOON + n * timedelta(microseconds=1), confidence=chance.choice([0.9, 1])) for n in range(41)
    )
    keys, search, seen = keep(store, *calls), Search(limit=7, review=review), []
    while search:
        page = store.page(search)
        seen += [call.key for call in page.calls]
        search = page.next and Search(limit=7, review=review, cursor=page.next)
    assert sorted(seen) == sorted(keys)


def test_a_label_takes_a_call_out_of_the_queue_and_can_be_taken_off(store, keys):
    assert store.label(Label(key=keys[3], language="Spanish")).label == "es"
    assert (found(store, keys, review=True), found(store, keys, labelled=True)) == ([2, 1, 0], [3])
    assert store.label(Label(key=keys[3], language=None)).label is None
    assert store.label(Label(key="nonsense", language="es")) is None


def test_the_figures_count_undecided_calls_and_no_outbound_leg(store, keys):
    summary = Summary.of(store.count(Search()))
    assert dict(summary.all) == {"calls": 4, "undecided": 0.25, "mean_wait_seconds": 2}
    assert {code: figures.calls for code, figures in summary.languages.items()} == {"en": 2, "es": 1, "none": 1}
    assert summary.hours["2027-01-01T14:00:00Z"].undecided == summary.routes["default"].undecided == 1


def test_a_call_shows_the_decision_that_routed_it(store):
    start, _, first, *_ = events = events_of("a", "es")
    changed = first.model_copy(update={"language": "en", "reason": "changed", "seq": 3, "time": 9})
    forgotten = Status(stream="a", code="forgotten", message="", seq=4, time=10, at=start.at)
    afresh = first.model_copy(update={"language": "fr", "seq": 5, "time": 13})
    keys = keep(store, [*events[:3], changed], [*events[:3], changed, forgotten, afresh])
    assert [(call.language, call.wait_seconds) for call in map(store.details, keys)] == [("es", 2), ("fr", 3)]


def restored_routes(store, since=NOON):
    return [event.route for call in store.recent(since) for event in call.restored() if event.type == "decision"]


def test_a_killed_call_whose_decision_was_forgotten_gets_its_own_default_route(store):
    events = events_of("a")[:3]
    keep(store, [*events, Status(stream="a", code="forgotten", message="", seq=3, time=10, at=NOON)])
    assert restored_routes(store) == ["desk"]


def test_deleting_a_call_does_not_bring_back_the_earlier_one_of_its_id(store):
    _, later = keep(store, events_of("a", "es"), events_of("a", "en", at=NOON + HOUR))
    assert restored_routes(store) == ["en"]
    store.delete(later)
    assert restored_routes(store) == []


def test_a_stream_that_goes_on_under_a_new_key_keeps_its_decision_and_is_counted_once(store):
    events = events_of("a")[:3]
    entry = entry_of(events[0])
    kept = [one for event in events for one in entry.add(event)]
    first, carried = Change(entry.row, kept), entry.renew(NOON + HOUR)
    entry.note_open(NOON + 2 * HOUR)
    store.write([first, Change(entry.row, carried)], [], 0)
    assert restored_routes(store, NOON + 2 * HOUR) == ["es"]
    assert store.recent(NOON)[0].restored()[-1].at == NOON + 2 * HOUR
    assert (Summary.of(store.count(Search())).all.calls, len(store.search(Search(review=True)))) == (1, 1)


def test_a_damaged_call_is_a_fault_of_the_file(store):
    (key,) = keep(store, events_of("a"))
    with store.database.transaction(writes=True) as db:
        db.execute("UPDATE events SET text = '{' WHERE seq = 1")
    with pytest.raises(StoreError, match="damaged"):
        store.details(key)


def test_text_is_kept_only_if_that_is_turned_on(store, tmp_path):
    keep(store, events_of("a"))
    assert not on_disk(tmp_path, "secreto")
    (key,) = keep(store, events_of("b"), transcripts=True)
    assert "secreto" in store.details(key).model_dump_json()
    assert "secreto" not in store.details(key).without_text().model_dump_json()


@pytest.mark.parametrize("seed", range(3))
def test_what_is_deleted_or_expires_is_in_no_file(store, tmp_path, seed):
    """Calls overlap, so that their rows grow and interleave, which is what makes SQLite move them."""
    chance, marks, gone, unwritten = random.Random(seed), {}, set(), {}
    for step in range(150):
        for n in range(8):
            mark = f"{chance.getrandbits(64):016x}z"
            events = events_of(mark, at=NOON + step * HOUR + n * HOUR / 9, caller=mark * chance.randint(1, 9))
            unwritten[entry := entry_of(events[0])] = events
            marks[key_of(entry.row.number)] = mark
        changes = []
        for entry, events in [*unwritten.items()]:
            if events and (events[0].type == "start" or chance.random() < 0.5):
                kept = entry.add(events.pop(0))
                changes.append(Change(entry.row, kept, None if events else entry.start.stream.encode() * 9))
        store.write(changes, [], 2**30)
        if step % 10 == 9:
            for key in chance.sample(sorted(marks.keys() - gone), 10):
                store.label(Label(key=key, language="es"))
                assert store.delete(key)
                gone.add(key)
            store.expire(NOON + (step - 40) * HOUR, 2**30)
            gone.update([*marks][: max(0, 8 * (step - 40))])
            data = b"".join(path.read_bytes() for path in tmp_path.iterdir())
            assert set(re.findall(rb"[0-9a-f]{16}z", data)) == {marks[key].encode() for key in marks.keys() - gone}
    with store.database.transaction() as db:
        assert db.execute("SELECT min(id) FROM events").fetchone()[0] > 1000


def test_audio_keeps_to_its_quota_and_that_of_labelled_calls_goes_last(store):
    keys = []
    for number in range(5):
        keys += keep(store, events_of("a", at=NOON + number * HOUR), wav=bytes(100), quota=300)
        store.label(Label(key=keys[0], language="es"))
    assert [store.details(key).has_audio for key in keys] == [True, False, False, True, True]


def test_a_renamed_voice_is_followed_and_a_removed_one_is_erased(store, tmp_path):
    registry = SpeakerRegistry(Settings().speakers, tmp_path / "voices")
    with registry.store.writing() as contents:
        for value, name in enumerate(("Adaeze", "Bohumil"), 1):
            contents.put(name, registry.model.files, np.full(registry.model.size, value))
    ada, bo = keep(store, events_of("a", speaker="Adaeze"), events_of("b", speaker="Bohumil"), transcripts=True)
    follow_voices(store.database, registry.store)

    def speakers():
        follow_voices(store.database, registry.store)
        return [store.details(key).events[-1].segments[0].speaker for key in (ada, bo)]

    with registry.store.writing() as contents:
        contents.rename("Adaeze", "Chiamaka")
    assert speakers() == ["Chiamaka", "Bohumil"]
    with registry.store.writing() as contents:
        contents.remove("Chiamaka")
    assert speakers() == [REMOVED, "Bohumil"]
    assert [on_disk(tmp_path, name) for name in ("Adaeze", "Chiamaka", "Bohumil")] == [False, False, True]


def test_the_file_is_its_owners_and_reading_makes_none(store, tmp_path):
    assert (store.search(Search()), store.delete("0" * 16), store.expire(NOON, 0)) == ([], None, False)
    assert not [*tmp_path.iterdir()]
    keep(store, events_of("a"))
    assert stat.S_IMODE(store.database.path.stat().st_mode) == 0o600


def test_a_later_format_and_a_foreign_file_are_left_as_they_are(store):
    keep(store, events_of("a"))
    for pragma, cause in (("user_version = 99", "upgrade Earmark"), ("application_id = 1", "is not Earmark's")):
        with closing(sqlite3.connect(store.database.path)) as db:
            db.execute(f"PRAGMA {pragma}")
        before = store.database.path.read_bytes()
        with pytest.raises(StoreError, match=cause):
            keep(store, events_of("b"))
        assert store.database.path.read_bytes() == before


def test_format_1_opens_whole(store, tmp_path):
    shutil.copy(ROOT / "tests/formats/1" / HISTORY_FILE, tmp_path)
    (call,) = store.search(Search(q="0100", stream="call-1", language="es", labelled=True))
    assert (call.started_at, call.label, call.route, store.audio(call.key)) == (NOON, "en", "es", b"RIFF")
    kinds = [event.type for event in store.details(call.key).events]
    assert kinds == ["start", "update", "decision", "transcript", "end"]
