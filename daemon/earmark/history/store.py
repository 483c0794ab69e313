"""Writes calls into the history, finds them, and erases them."""

import hashlib
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

from earmark.common.calls import key_of, microseconds, moment, number_of
from earmark.errors import StoreError
from earmark.history.callers import CallerStore
from earmark.history.calls import Call, CallDetails, CallerData, Count, Erasure, Label, Labelling, Page, Search
from earmark.history.clock import ExpiryClock
from earmark.history.counts import COUNTS, Counts, Tally
from earmark.history.database import explained, make_private_folder
from earmark.history.days import DAY, Day, each_day, read_each
from earmark.history.entry import CALLER, Change, Row
from earmark.history.migration import FORMAT_1_FILE, migrate
from earmark.history.names import Successors, renamed
from earmark.history.recent import Recent
from earmark.history.report import Report
from earmark.history.rows import COLUMNS, read_legs, write_change, write_events, write_label
from earmark.history.search import count_days, find, of_caller, search_days


class HistoryStore:
    """Its methods wait for the disk, and raise `StoreError`."""

    def __init__(self, data_folder: Path, callers: CallerStore | None = None) -> None:
        """Labels teach the `callers`' memory, and its region says how to read a number."""
        self.callers, self.counts = callers or CallerStore(data_folder), Counts(data_folder / "history")
        self.folder, self._format_1 = data_folder / "history", data_folder / FORMAT_1_FILE
        self.waiting_file, self._erased = self.folder / "waiting.json", self.folder / "erased"
        self._clock: ExpiryClock | None = None
        self._marks: set[Path] = set()

    @property
    def awaits_migration(self) -> bool:
        return os.path.exists(self._format_1)  # noqa: PTH110 - `Path.exists` raises in a folder that cannot be read.

    def days(self) -> list[Day]:
        """The latest first. New calls are written, and old ones expire, even while the migration fails."""
        if self.awaits_migration:
            migrate(self._format_1, self.folder)
        return Day.all_in(self.folder)

    def check(self) -> int:
        """Reads every file through, and counts them."""
        with explained(self.folder):
            paths = [path for path in (self._format_1, *(day.path for day in Day.all_in(self.folder))) if path.exists()]
        for path in paths:
            DAY.check(path)
        if self.counts.path.exists():
            COUNTS.check(self.counts.path)
        return len(paths)

    def write(self, changes: Iterable[Change], audio_bytes: int) -> None:
        by_day = defaultdict(list)
        for change in changes:
            by_day[change.row.day].append(change)

        def write_day(day: Day) -> None:
            own, written = by_day[day.date], list[int]()
            try:
                with day.transaction(writes=True, creates=any(change.is_new for change in own)) as db:
                    make_private_folder(self._erased)  # While there is room for it.
                    for change in own:
                        if write_change(db, change) and change.wav:
                            written.append(change.row.number)
                            day.add_audio(db, change.row.number, change.wav)
            except StoreError:
                for number in written:  # They may have taken the last of the disk.
                    with suppress(OSError):
                        day.wav(number).unlink()
                raise
            for change in own:  # Should another day fail, these must not bring an erased call back.
                change.is_new = False

        each_day([Day(self.folder, date) for date in by_day], write_day)
        if any(change.wav for changes in by_day.values() for change in changes):
            with suppress(StoreError):  # The calls are written, and `expire` reports it.
                self._keep_to_quota(audio_bytes)

    def expire(self, span: timedelta, now: datetime, audio_bytes: int) -> None:
        """Erase the calls that are older than that. A day that is over is deleted, which needs no room on the disk."""
        path = self.folder / "clock.json"
        self._clock = self._clock or ExpiryClock.load(path, lambda: self._last_known() or now)
        believed = self._clock.read(now, path) if span else now
        before = believed - span if span else datetime.max.replace(tzinfo=UTC)
        with explained(self._format_1):
            if self.awaits_migration and _changed_at(self._format_1) < before:
                self._format_1.unlink()
        each_day(Day.all_in(self.folder)[::-1], partial(self._expire, before=before, now=now))
        self._keep_to_quota(audio_bytes)
        self.counts.expire(believed)

    def speakers(self, faults: list[StoreError]) -> set[str]:
        """Every name that is in some call. The errors of days that cannot be read are added to `faults`."""
        return set(chain(*read_each(self.days(), _speakers, faults).values()))

    def rename_speakers(self, successors: Successors) -> None:
        def rename(db: sqlite3.Connection) -> None:
            for name in successors:
                for (call,) in db.execute("DELETE FROM mentions WHERE name = ? RETURNING call", [name]).fetchall():
                    events = [(leg, event) for leg, events in read_legs(db, call).items() for event in events]
                    changed = [(leg, new) for leg, old in events if (new := renamed(old, successors)) is not old]
                    write_events(db, call, changed)

        for day, names in read_each(self.days(), _speakers).items():
            if not names.isdisjoint(successors):
                day.purge(rename)

    def recent(self, since: datetime) -> list[Recent]:
        """In order, each call that was open since then or never ended, unless a later one has taken its id."""
        query = f"SELECT {COLUMNS} FROM calls WHERE heard_at >= ? OR (heard_at NOT NULL AND seconds IS NULL)"

        def read(db: sqlite3.Connection) -> list[Recent]:
            rows = db.execute(query, [int(since.timestamp())]).fetchall()
            return [Recent(Row(*row), read_legs(db, row[0])) for row in rows]

        return sorted(chain(*read_each(self.days(), read).values()), key=lambda call: call.row.number)

    def change_times(self) -> list[int]:
        """When each day's file was last written, by any process."""
        with explained(self.folder):
            return [path.stat().st_mtime_ns for day in Day.all_in(self.folder) if (path := day.path).exists()]

    def last_number(self) -> int:
        return max(read_each(self.days(), _first("SELECT coalesce(max(number), 0) FROM calls")).values(), default=0)

    def search(self, search: Search) -> list[Call]:
        return search_days(self.days(), search, self.callers.region)

    def page(self, search: Search) -> Page:
        return Page.of(self.search(search), search)

    def count(self, search: Search) -> list[Count]:
        return [*count_days(self.days(), search, self.callers.region)]

    def tallies(self, search: Search) -> list[Tally]:
        return self.counts.tallies(self.days(), search)

    def report(self, search: Search) -> Report:
        return Report.of(self.tallies(search), search)

    def details(self, key: str) -> CallDetails | None:
        return _details(day, number_of(key)) if (day := self._day_of(key)) else None

    def audio(self, key: str) -> bytes | None:
        return _audio(day, number_of(key)) if (day := self._day_of(key)) else None

    def label(self, label: Label) -> Call | None:
        day = self._day_of(label.key)
        return next(iter(self._label(day, {number_of(label.key): label.language})), None) if day else None

    def label_all(self, labels: dict[str, str]) -> Labelling:
        """By the calls' ids or keys."""
        query = "SELECT call FROM texts WHERE stream = ? OR call = ?"
        found: defaultdict[str, list[tuple[Day, int]]] = defaultdict(list)
        for day in (days := self.days()):
            with day.transaction() as db:
                for name in labels:
                    found[name] += [(day, number) for (number,) in db.execute(query, (name, number_of(name)))]
        sole = {name: calls[0] for name, calls in found.items() if len(calls) == 1}
        for day in days:
            if own := {number: labels[name] for name, (its_day, number) in sole.items() if its_day is day}:
                self._label(day, own)
        return Labelling(labelled=[*sole], ambiguous=[name for name, calls in found.items() if len(calls) > 1])

    def delete(self, key: str) -> Call | None:
        if not (day := self._day_of(key)):
            return None
        with day.transaction() as db:
            call = find(db, number_of(key))
        self._erase_for_good(day, [number_of(key)])
        return call

    def caller_data(self, caller: str) -> CallerData:
        data = CallerData(remembered=self.callers.recall(caller, is_loose=True))
        for day in self.days():
            for number in self._of_caller(day, caller)[::-1]:
                data.calls += filter(None, [_details(day, number)])
                if wav := _audio(day, number):
                    data.audio[key_of(number)] = wav
        return data

    def delete_caller(self, caller: str) -> Erasure:
        """A file that fails does not keep the others from being cleared."""
        erasure = Erasure()

        def erase(day: Day) -> None:
            if numbers := self._of_caller(day, caller):
                self._erase_for_good(day, numbers)
                erasure.calls += len(numbers)

        try:
            each_day(self.days(), erase)
        finally:
            erasure.was_remembered = self.callers.forget(caller)
        return erasure

    def erase_again(self) -> None:
        """The erased calls that a restore has brought back."""
        with explained(self._erased):
            marks = set(self._erased.glob("*"))
        for day in self.days() if marks else ():
            with day.transaction() as db:
                numbers = [number for (number,) in db.execute("SELECT number FROM calls")]
            if erased := [number for number in numbers if self._mark_of_erasure(key_of(number)) in marks]:
                _erase(day, erased)

    def was_erased(self, key: str) -> bool:
        """As against expired, or never kept here."""
        with explained(mark := self._mark_of_erasure(key)):
            return mark.exists()

    def newly_erased(self, numbers: Iterable[int]) -> set[int]:
        """Those of them that any process has erased since the last time that this was asked."""
        with explained(self._erased):
            marks = set(self._erased.glob("*"))
        new, self._marks = marks - self._marks, marks
        return {number for number in numbers if new and self._mark_of_erasure(key_of(number)) in new}

    def _label(self, day: Day, labels: Mapping[int, str | None]) -> list[Call]:
        with day.transaction(writes=True) as db:
            for number, language in labels.items():
                write_label(db, number, language)
            calls = [call for number in labels if (call := find(db, number))]
        with suppress(StoreError):  # The daemon's status and `doctor` report a broken memory.
            self.callers.remember(*((call.caller, call.label, call.started_at) for call in calls))
            for call in (call for call in calls if not call.label):
                self.callers.forget(call.caller, call.started_at)
        return calls

    def _of_caller(self, day: Day, caller: str) -> list[int]:
        with day.transaction() as db:
            return of_caller(db, caller, self.callers.region)

    def _erase_for_good(self, day: Day, numbers: Sequence[int]) -> None:
        _erase(day, numbers)
        with explained(self._erased):
            make_private_folder(self._erased)
            for number in numbers:
                self._mark_of_erasure(key_of(number)).touch(0o600)

    def _expire(self, day: Day, before: datetime, now: datetime) -> None:
        before = day.end if _ages_from(day, now) < min(before, day.start) else before
        if day.start >= before:
            return
        with suppress(StoreError):  # Calls must expire even on a full disk, or from a damaged file.
            self.counts.take_over(day, before)
        if day.end <= before:
            day.remove()
            return
        with day.transaction() as db:
            rows = db.execute("SELECT number FROM calls WHERE started < ?", [microseconds(before)]).fetchall()
            (total,) = db.execute("SELECT count(*) FROM calls").fetchone()
        if len(rows) == total:
            day.remove()
        elif rows:
            _erase(day, [number for (number,) in rows])

    def _keep_to_quota(self, most_bytes: int) -> None:
        """The oldest audio goes first, and that of labelled calls last."""
        total = _first("SELECT total(audio_bytes) FROM calls WHERE audio_bytes NOT NULL")
        sizes = read_each(Day.all_in(self.folder)[::-1], total, faults := list[StoreError]())
        surplus = sum(sizes.values()) - most_bytes
        query = "SELECT number, audio_bytes FROM calls WHERE audio_bytes NOT NULL AND (label NOT NULL) = ? ORDER BY 1"
        for is_labelled, day in product((False, True), sizes):
            if surplus <= 0:
                break
            with day.transaction(writes=True) as db:
                for number, size in db.execute(query, [is_labelled]).fetchall():
                    if surplus > 0:
                        surplus -= size
                        day.wav(number).unlink(missing_ok=True)
                        db.execute("UPDATE calls SET audio_bytes = NULL WHERE number = ?", [number])
        if faults:
            raise faults[0]

    def _mark_of_erasure(self, key: str) -> Path:
        """An empty file, which fits on a full disk. A key tells when its call began, and its hash does not."""
        return self._erased / hashlib.sha256(key.lower().encode(errors="replace")).hexdigest()[:32]

    def _day_of(self, key: str) -> Day | None:
        count, faults = _first("SELECT count(*) FROM calls WHERE number = ?", number_of(key)), list[StoreError]()
        found = next((day for day in self.days() if read_each([day], count, faults).get(day)), None)
        if faults and not found:
            raise faults[0]
        return found

    def _last_known(self) -> datetime | None:
        """A time that the files show to have passed."""
        days = Day.all_in(self.folder)
        starts = read_each(days, _first("SELECT coalesce(max(started), 0) FROM calls")).values()
        with explained(self._format_1):
            changes = [_changed_at(self._format_1)] if self.awaits_migration else []
        return max([*map(moment, starts), *(day.start for day in days), *changes], default=None)


def _speakers(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT DISTINCT name FROM mentions")}


def _first(query: str, *parameters: object) -> Callable[[sqlite3.Connection], Any]:
    return lambda db: db.execute(query, parameters).fetchone()[0]


def _details(day: Day, number: int) -> CallDetails | None:
    with day.transaction() as db:
        call, legs = find(db, number), read_legs(db, number)
    events, outbound = legs.pop(CALLER, []), [event for events in legs.values() for event in events]
    return CallDetails(**dict(call), events=events, outbound_events=outbound) if call else None


def _audio(day: Day, number: int) -> bytes | None:
    with explained(day.folder), suppress(FileNotFoundError):
        return day.wav(number).read_bytes()
    return None


def _ages_from(day: Day, now: datetime) -> datetime:
    """A day that a wrong clock has put in the future ages from when that was noticed, which its folder's time keeps."""
    with explained(day.folder):
        noticed = _changed_at(day.folder)
        if (right := min(noticed, now) if day.start > now else max(noticed, day.start)) != noticed:
            os.utime(day.folder, (right.timestamp(), right.timestamp()))
    return right


def _changed_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def _erase(day: Day, numbers: Sequence[int]) -> None:
    def delete(db: sqlite3.Connection) -> None:
        for number in numbers:
            day.wav(number).unlink(missing_ok=True)
            db.execute("DELETE FROM calls WHERE number = ?", [number])

    day.purge(delete)
