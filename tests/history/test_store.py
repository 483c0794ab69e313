import os
import random
import re
import sqlite3
import stat
from contextlib import closing, suppress
from copy import copy
from datetime import timedelta

import numpy as np
import pytest
from pydantic import ValidationError

from earmark import Settings
from earmark.common.calls import key_of
from earmark.errors import StoreError
from earmark.events import Status
from earmark.history.calls import Label, Search, Summary
from earmark.history.entry import Change
from earmark.history.names import REMOVED
from earmark.history.store import HistoryStore
from earmark.history.voices import NameChanges
from earmark.speakers.registry import SpeakerRegistry
from tests.history.support import NOON, change_of, entry_of, events_of, keep, on_disk
from tests.support.needs import ROOT

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
WEEK, YEAR = 7 * DAY, 365 * DAY


@pytest.fixture
def store(tmp_path):
    return HistoryStore(tmp_path)


@pytest.fixture
def keys(store):
    return keep(
        store,
        events_of("a", "es", caller="+1 555 0100", name="JOSÉ [50%*]"),
        events_of("b", "en", at=NOON + HOUR, confidence=0.9),
        events_of("a", None, at=NOON + 2 * HOUR, confidence=0),
        events_of("c", "en", at=NOON + 3 * HOUR, finally_heard="es"),
        events_of("c.outbound", "en", at=NOON + 4 * HOUR),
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
        ({"since": "2027-01-01T15:00:00 01:00", "reason": "Confident"}, [3]),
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
        events_of("a", at=NOON + n % 3 * DAY + n * timedelta(microseconds=1), confidence=chance.choice([0.9, 1]))
        for n in range(41)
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
    assert "2027-01-01T13:30:00Z" in Summary.of(store.count(Search(utc_offset=330))).hours
    assert summary.hours["2027-01-01T14:00:00Z"].undecided == summary.routes["default"].undecided == 1


def test_a_call_shows_the_decision_that_routed_it(store):
    start, _, first, *_ = events = events_of("a", "es")
    changed = first.model_copy(update={"language": "en", "reason": "changed", "seq": 3, "time": 9})
    forgotten = Status(stream="a", code="forgotten", message="", seq=4, time=10, at=start.at)
    afresh = first.model_copy(update={"language": "fr", "seq": 5, "time": 13})
    keys = keep(store, [*events[:3], changed], [*events[:3], changed, forgotten, afresh])
    assert [(call.language, call.wait_seconds) for call in map(store.details, keys)] == [("es", 2), ("fr", 3)]


def restored_routes(store):
    calls = store.recent(NOON)
    events = [event for call in calls for event in (*call.standing(0), *(one for _, one in call.ending().events))]
    return [event.route for event in events if event.type == "decision"]


def test_a_killed_call_whose_decision_was_forgotten_gets_its_own_default_route(store):
    events = events_of("a")[:3]
    keep(store, [*events, Status(stream="a", code="forgotten", message="", seq=3, time=10, at=NOON)])
    assert restored_routes(store) == ["desk"]


def test_a_stream_that_goes_on_under_a_new_key_keeps_its_decision_and_is_counted_once(store):
    events = events_of("a")[:3]
    entry = entry_of(events[0])
    kept = [one for event in events for one in entry.add(event)]
    first = Change(entry.row, kept, is_new=True, is_superseded=True)
    store.write([first, entry.renew(key_of(entry.row.number + 1), NOON + HOUR)], 0)
    entry.note_open(NOON + 2 * HOUR)
    store.write([Change(entry.row)], 0)
    assert restored_routes(store) == ["es"]
    assert store.recent(NOON)[0].ending().events[-1][1].at == NOON + 2 * HOUR
    assert (Summary.of(store.count(Search())).all.calls, len(store.search(Search(review=True)))) == (1, 1)


def test_calls_keep_their_order_when_the_clock_is_set_back(store):
    for stream, at in (("first", NOON), ("second", NOON - YEAR), ("third", NOON - HOUR)):
        keep(store, events_of(stream, at=at), follows=True)
    assert [call.stream for call in store.search(Search())] == ["third", "second", "first"]
    assert [call.started_at for call in store.search(Search(until=NOON - DAY))] == [NOON - YEAR]


def test_a_clock_that_jumps_during_a_call_adds_nothing_to_its_wait(store):
    events = events_of("a")
    for event in events[2:]:
        event.at += HOUR
    assert store.details(*keep(store, events)).wait_seconds == 2


def streams_after(tmp_path, *times):
    """Each time is seen by a run of its own."""
    for now in times:
        HistoryStore(tmp_path).expire(WEEK, now, 0)
    return [call.stream for call in HistoryStore(tmp_path).search(Search())]


def test_a_time_that_has_only_just_been_seen_expires_nothing(store, tmp_path):
    keep(store, events_of("old", at=NOON - 6 * DAY), events_of("new"))
    wrong = [NOON + YEAR + minutes * HOUR / 60 for minutes in (0, 1, 59)]
    assert streams_after(tmp_path, *wrong, NOON + HOUR, *wrong, NOON - YEAR, NOON + 2 * HOUR) == ["new", "old"]
    assert streams_after(tmp_path, NOON + 2 * DAY) == ["new", "old"]
    assert streams_after(tmp_path, NOON + 2 * DAY + HOUR) == ["new"]


def test_a_clock_that_runs_steadily_expires_each_call_on_time(store, tmp_path):
    keep(store, *(events_of(str(n), at=NOON - WEEK + n * HOUR / 3 + HOUR / 60) for n in range(40)), events_of("new"))
    for n in range(40):
        assert len(streams_after(tmp_path, NOON + n * HOUR / 3)) == 41 - n


def test_a_call_that_a_wrong_clock_put_in_the_future_expires_too(store, tmp_path):
    keep(store, events_of("a", at=NOON + YEAR))
    start = NOON - YEAR  # Before the folder was really made.
    assert streams_after(tmp_path, start, start + 6 * DAY, start + 6 * DAY + HOUR) == ["a"]
    assert streams_after(tmp_path, start + 8 * DAY, start + 8 * DAY + HOUR) == []


def test_both_legs_are_one_call_and_are_erased_together(store, tmp_path):
    (key,) = keep(store, events_of("a", "es", caller="5550100") + events_of("a.outbound", "en", caller="5550100"))
    (call,), details = store.search(Search(q="5550100")), store.details(key)
    assert (call.stream, call.route) == ("a", "es")
    assert [{event.stream for event in leg} for leg in (details.events, details.outbound_events)] == [
        {"a"},
        {"a.outbound"},
    ]
    store.delete(key)
    assert not on_disk(tmp_path, "5550100")


def test_an_erased_call_leaves_the_file_as_if_it_had_never_been(tmp_path):
    """But for SQLite's header, which counts changes."""
    kept = [change_of(events_of(f"kept-{n}", at=NOON + n * HOUR / 99)) for n in range(40)]
    files = []
    for name in ("first", "second-and-longer" * 50):
        store = HistoryStore(tmp_path / name[:3])
        erased = change_of(events_of(name, "fr", at=NOON + len(name) * HOUR / 9999, caller=name), b"RIFF")
        store.write([*map(copy, kept[:20]), erased, *map(copy, kept[20:])], 99)
        store.delete(key_of(erased.row.number))
        files.append({path.name: path.read_bytes()[100:] for path in store.days()[0].folder.iterdir()})
    assert files[0] == files[1]


def test_on_a_full_disk_calls_can_be_erased_and_expire(small_disk):
    store = HistoryStore(small_disk)
    days = {"expired": NOON - 8 * DAY, "just-expired": NOON - WEEK - HOUR, "erased": NOON}
    others = [events_of(f"kept-{n}", at=at) for n in range(30) for at in (NOON - WEEK + HOUR, NOON)]
    key = keep(store, *(events_of(f"{name}-call", at=at) for name, at in days.items()), *others)[2]
    for job in (lambda: store.delete(key), lambda: store.expire(WEEK, NOON, 0)):
        with suppress(OSError), (small_disk / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        with pytest.raises(StoreError, match="full"):
            keep(store, events_of("a"))
        job()
    assert (len(store.search(Search(limit=99))), store.was_erased(key)) == (60, True)
    assert not any(on_disk(small_disk, f"{name}-call") for name in days)


def test_audio_that_does_not_fit_leaves_its_room_to_the_calls(small_disk):
    with pytest.raises(StoreError, match="space"):
        keep(store := HistoryStore(small_disk), events_of("a"), wav=bytes(3 << 20))
    assert store.details(*keep(store, events_of("a")))


def test_an_old_file_that_cannot_be_migrated_stops_no_call_or_expiry(small_disk):
    store, old = HistoryStore(small_disk), small_disk / "history.sqlite"
    old.write_bytes((ROOT / "tests/formats/1/history.sqlite").read_bytes() + bytes(1 << 20))
    os.utime(old, (NOON.timestamp(), NOON.timestamp()))
    with pytest.raises(StoreError, match="until its disk has 2 MiB free"):
        store.search(Search())
    keep(store, events_of("expired"), events_of("kept", at=NOON + 8 * DAY))
    assert streams_after(small_disk, NOON + 8 * DAY) == ["kept"]


def test_each_wrong_clock_is_judged_by_itself(store, tmp_path):
    keep(store, events_of("a"))
    assert streams_after(tmp_path, NOON - 2 * YEAR, NOON + HOUR, NOON + 3 * HOUR, NOON - YEAR) == ["a"]


def test_the_files_shrink(store, tmp_path):
    keys = keep(store, *(events_of("a", caller="x" * 9999) for _ in range(20)))
    before = store.days()[0].path.stat().st_size
    for key in keys[1:]:
        store.delete(key)
    assert store.days()[0].path.stat().st_size < before / 4


def test_a_damaged_day_keeps_no_other_from_being_written_or_expiring(store):
    keep(store, events_of("a", at=NOON - 9 * DAY), events_of("b", at=NOON - WEEK), events_of("c"))
    store.expire(YEAR, NOON, 0)
    store.days()[1].path.write_bytes(b"damaged" * 999)
    with pytest.raises(StoreError, match="2026-12-25"):
        store.expire(WEEK, NOON + HOUR, 0)
    keep(store, events_of("d"), wav=b"RIFF", follows=True)
    assert [call.legs[0][0].stream for call in store.recent(NOON)] == ["c", "d"]
    assert (len(store.days()), len(store.search(Search(since=NOON)))) == (2, 2)


def test_a_damaged_call_is_a_fault_of_the_file(store):
    (key,) = keep(store, events_of("a"))
    with store.days()[0].transaction(writes=True) as db:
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
                wav = None if events else marks[key_of(entry.row.number)].encode() * 9
                changes.append(Change(entry.row, kept, is_new=entry.count == 1, wav=wav))
        store.write(changes, 2**30)
        store.expire(40 * HOUR, NOON + step * HOUR, 2**30)
        gone.update([*marks][: max(0, 8 * (step - 40))])
        if step % 10 == 9:
            for key in chance.sample(sorted(marks.keys() - gone), 10):
                store.label(Label(key=key, language="es"))
                assert store.delete(key)
                gone.add(key)
            data = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
            assert set(re.findall(rb"[0-9a-f]{16}z", data)) == {marks[key].encode() for key in marks.keys() - gone}
    assert len(store.days()) <= 3


def test_audio_keeps_to_its_quota_and_that_of_labelled_calls_goes_last(store):
    keys = []
    for number in range(5):
        keys += keep(store, events_of("a", at=NOON + number * 9 * HOUR), wav=bytes(100), quota=300)
        store.label(Label(key=keys[0], language="es"))
    assert [store.details(key).has_audio for key in keys] == [True, False, False, True, True]


def test_a_renamed_voice_is_followed_and_a_removed_one_is_erased(store, tmp_path):
    registry = SpeakerRegistry(Settings().speakers, tmp_path / "voices")
    with registry.store.writing() as contents:
        for value, name in enumerate(("Adaeze", "Bohumil"), 1):
            contents.put(name, registry.model.files, np.full(registry.model.size, value))
    ada, bo = keep(store, events_of("a", speaker="Adaeze"), events_of("b", speaker="Bohumil"), transcripts=True)

    def speakers():
        NameChanges(store, registry.store).apply()
        return [store.details(key).events[-1].segments[0].speaker for key in (ada, bo)]

    with registry.store.writing() as contents:
        contents.rename("Adaeze", "Chiamaka")
    assert speakers() == ["Chiamaka", "Bohumil"]
    with registry.store.writing() as contents:
        contents.remove("Chiamaka")
    assert speakers() == [REMOVED, "Bohumil"]
    assert [on_disk(tmp_path, name) for name in ("Adaeze", "Chiamaka", "Bohumil")] == [False, False, True]
    registry.store.path.unlink()
    assert speakers() == [REMOVED, "Bohumil"]


def test_the_files_are_their_owners_and_reading_makes_none(store, tmp_path):
    assert (store.search(Search()), store.delete("0" * 16), store.expire(WEEK, NOON, 0)) == ([], None, None)
    assert not [*tmp_path.iterdir()]
    store.delete(keep(store, events_of("a"), events_of("b"), wav=b"RIFF")[0])
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}


def test_a_later_format_and_a_foreign_file_are_left_as_they_are(store):
    keep(store, events_of("a"))
    path = store.days()[0].path
    for pragma, cause in (("user_version = 99", "upgrade Earmark"), ("application_id = 1", "is not Earmark's")):
        with closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA {pragma}")
        before = path.read_bytes()
        with pytest.raises(StoreError, match=cause):
            keep(store, events_of("b"))
        assert path.read_bytes() == before
