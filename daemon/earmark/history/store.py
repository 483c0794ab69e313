"""Writes calls into the history, finds them, and erases them."""

import hashlib
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product
from pathlib import Path

from earmark.errors import StoreError
from earmark.history.calls import Call, CallDetails, Count, Label, Page, Search, key_of, microseconds, number_of
from earmark.history.clock import ExpiryClock
from earmark.history.days import Day, check_file, each_day, explained, make_private_folder
from earmark.history.entry import CALLER, Change, Row
from earmark.history.migration import FORMAT_1_FILE, migrate
from earmark.history.names import Successors, renamed
from earmark.history.recent import Recent
from earmark.history.rows import COLUMNS, read_legs, write_change, write_events
from earmark.history.search import count_days, find, search_days
from earmark.speakers.lineage import key_of as key_of_name


class HistoryStore:
    """Its methods wait for the disk, and raise `StoreError`."""

    def __init__(self, data_folder: Path) -> None:
        self.folder, self._format_1 = data_folder / "history", data_folder / FORMAT_1_FILE
        self.waiting_file, self._erased = self.folder / "waiting.json", self.folder / "erased"
        self._clock: ExpiryClock | None = None
        self._marks: set[Path] = set()

    def days(self) -> list[Day]:
        """The latest first."""
        if os.path.exists(self._format_1):  # noqa: PTH110 - `Path.exists` raises in a folder that cannot be read.
            migrate(self._format_1, self.folder)
        return Day.all_in(self.folder)

    def check(self) -> int:
        """Reads every file through, and counts them."""
        with explained(self.folder):
            paths = [path for path in (self._format_1, *(day.path for day in Day.all_in(self.folder))) if path.exists()]
        for path in paths:
            check_file(path)
        return len(paths)

    def write(self, changes: Iterable[Change], audio_bytes: int) -> None:
        by_day = defaultdict(list)
        for change in changes:
            by_day[change.row.day].append(change)

        def write_day(day: Day) -> None:
            with day.transaction(writes=True, creates=any(change.is_new for change in by_day[day.date])) as db:
                make_private_folder(self._erased)  # While there is room for it.
                for change in by_day[day.date]:
                    if write_change(db, change) and change.wav:
                        day.write_wav(number := change.row.number, change.wav)
                        db.execute("UPDATE calls SET audio_bytes = ? WHERE number = ?", (len(change.wav), number))
            for change in by_day[day.date]:  # Should another day fail, these must not bring an erased call back.
                change.is_new = False

        each_day([Day(self.folder, date) for date in by_day], write_day)
        if any(change.wav for changes in by_day.values() for change in changes):
            self._keep_to_quota(audio_bytes)

    def expire(self, span: timedelta, now: datetime, audio_bytes: int) -> None:
        """Erase the calls that are older than that. A day that is over is deleted, which needs no room on the disk."""
        if not span:
            with explained(self._format_1):
                self._format_1.unlink(missing_ok=True)
            return each_day(Day.all_in(self.folder), Day.remove)
        path = self.folder / "clock.json"
        self._clock = self._clock or ExpiryClock.load(path, lambda: self._last_start() or now)
        before = self._clock.read(now, path) - span
        each_day(Day.all_in(self.folder)[::-1], partial(_expire, before=before, now=now))
        return self._keep_to_quota(audio_bytes)

    def rename_speakers(self, successors: Successors) -> None:
        def rename(names: Sequence[str], db: sqlite3.Connection) -> None:
            for name in names:
                for (call,) in db.execute("DELETE FROM mentions WHERE name = ? RETURNING call", [name]).fetchall():
                    events = [(leg, event) for leg, events in read_legs(db, call).items() for event in events]
                    changed = [(leg, new) for leg, old in events if (new := renamed(old, successors)) is not old]
                    write_events(db, call, changed)

        def rename_in(day: Day) -> None:
            with day.transaction() as db:
                mentioned = [name for (name,) in db.execute("SELECT DISTINCT name FROM mentions")]
            if names := [name for name in mentioned if key_of_name(name) in successors]:
                day.purge(partial(rename, names))

        each_day(self.days(), rename_in)

    def recent(self, since: datetime) -> list[Recent]:
        """In order, each call that was open since then or never ended, unless a later one has taken its id."""
        query = f"SELECT {COLUMNS} FROM calls WHERE heard_at >= ? OR (heard_at NOT NULL AND seconds IS NULL)"
        found = []
        for day in self.days():
            with day.transaction() as db:
                rows = db.execute(query, [int(since.timestamp())]).fetchall()
                found += [Recent(Row(*row), read_legs(db, row[0])) for row in rows]
        return sorted(found, key=lambda call: call.row.number)

    def last_number(self) -> int:
        return max((number_of(call.key) for call in self.search(Search(limit=1))), default=0)

    def search(self, search: Search) -> list[Call]:
        return search_days(self.days(), search)

    def page(self, search: Search) -> Page:
        return Page.of(self.search(search), search)

    def count(self, search: Search) -> list[Count]:
        return [*count_days(self.days(), search)]

    def details(self, key: str) -> CallDetails | None:
        if not (day := self._day_of(key)):
            return None
        with day.transaction() as db:
            call, legs = find(db, number_of(key)), read_legs(db, number_of(key))
        events, outbound = legs.pop(CALLER, []), [event for events in legs.values() for event in events]
        return CallDetails(**dict(call), events=events, outbound_events=outbound) if call else None

    def audio(self, key: str) -> bytes | None:
        if day := self._day_of(key):
            with explained(day.folder), suppress(FileNotFoundError):
                return day.wav(number_of(key)).read_bytes()
        return None

    def label(self, label: Label) -> Call | None:
        if not (day := self._day_of(label.key)):
            return None
        with day.transaction(writes=True) as db:
            db.execute("UPDATE calls SET label = ? WHERE number = ?", (label.language, number_of(label.key)))
            return find(db, number_of(label.key))

    def delete(self, key: str) -> Call | None:
        if not (day := self._day_of(key)):
            return None
        with day.transaction() as db:
            call = find(db, number_of(key))
        _erase(day, [number_of(key)])
        with explained(mark := self._mark_of_erasure(key)):
            make_private_folder(self._erased)
            mark.touch(0o600)
        return call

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

    def _keep_to_quota(self, most_bytes: int) -> None:
        """The oldest audio goes first, and that of labelled calls last."""
        sizes = {}
        for day in self.days()[::-1]:
            with suppress(StoreError), day.transaction() as db:  # A damaged day must not let the others grow.
                (sizes[day],) = db.execute("SELECT total(audio_bytes) FROM calls WHERE audio_bytes NOT NULL").fetchone()
        surplus = sum(sizes.values()) - most_bytes
        query = "SELECT number, audio_bytes FROM calls WHERE audio_bytes NOT NULL AND (label NOT NULL) = ? ORDER BY 1"
        for is_labelled, day in product((False, True), sizes):
            if surplus <= 0:
                return
            with day.transaction(writes=True) as db:
                for number, size in db.execute(query, [is_labelled]).fetchall():
                    if surplus > 0:
                        surplus -= size
                        day.wav(number).unlink(missing_ok=True)
                        db.execute("UPDATE calls SET audio_bytes = NULL WHERE number = ?", [number])

    def _mark_of_erasure(self, key: str) -> Path:
        """An empty file, which fits on a full disk. A key tells when its call began, and its hash does not."""
        return self._erased / hashlib.sha256(key.lower().encode(errors="replace")).hexdigest()[:32]

    def _day_of(self, key: str) -> Day | None:
        for day in self.days():
            with day.transaction() as db:
                if db.execute("SELECT 1 FROM calls WHERE number = ?", [number_of(key)]).fetchone():
                    return day
        return None

    def _last_start(self) -> datetime | None:
        return next((call.started_at for call in self.search(Search(limit=1))), None)


def _expire(day: Day, before: datetime, now: datetime) -> None:
    if day.end <= before or (day.start > now and _first_seen(day, now) < before):
        day.remove()
    elif day.start < before:
        with day.transaction() as db:
            rows = db.execute("SELECT number FROM calls WHERE started < ?", [microseconds(before)]).fetchall()
            (total,) = db.execute("SELECT count(*) FROM calls").fetchone()
        if len(rows) == total:
            day.remove()
        elif rows:
            _erase(day, [number for (number,) in rows])


def _first_seen(day: Day, now: datetime) -> datetime:
    """A day that a wrong clock has put in the future ages from when that was noticed."""
    with explained(day.folder):
        if day.folder.stat().st_mtime > now.timestamp():
            os.utime(day.folder, (now.timestamp(), now.timestamp()))
        return datetime.fromtimestamp(day.folder.stat().st_mtime, UTC)


def _erase(day: Day, numbers: Sequence[int]) -> None:
    def delete(db: sqlite3.Connection) -> None:
        for number in numbers:
            day.wav(number).unlink(missing_ok=True)
            db.execute("DELETE FROM calls WHERE number = ?", [number])

    day.purge(delete)
