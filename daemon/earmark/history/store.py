"""Writes calls into the history, finds them, and erases them."""

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from earmark.events import EVENT, Event, Start
from earmark.history.calls import (
    KEYS_A_MICROSECOND,
    UNDECIDED,
    Call,
    CallDetails,
    Count,
    Label,
    Page,
    Search,
    first_number,
    key_of,
    number_of,
    start_of,
)
from earmark.history.database import Database
from earmark.history.entry import Change, Row, stream_hash
from earmark.history.names import note_names

_EXPIRED_AT_ONCE = 2000
"""So that new calls can be written in between."""
_NUMBERS_AN_HOUR = 3600 * 10**6 * KEYS_A_MICROSECOND
_INSERT = f"INSERT OR IGNORE INTO calls ({', '.join(Row._fields)}) VALUES ({', '.join('?' * len(Row._fields))})"
_UPDATE = f"UPDATE calls SET {', '.join(f'{name} = :{name}' for name in Row._fields[4:])} WHERE number = :number"
_START = "(SELECT json FROM events WHERE call = number AND seq = 0)"
_SELECT = f"""SELECT number, {_START}, language, route, reason, confidence, wait, seconds, label, doubt / 1000.0,
    EXISTS (SELECT 1 FROM audio WHERE call = number) FROM calls"""


class HistoryStore:
    """Its methods wait for the disk, and raise `StoreError`."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def write(self, changes: Iterable[Change], superseded: Iterable[tuple[str, int]], audio_bytes: int) -> bool:
        """`superseded` are ids, each with the number up to which it is. Returns whether a name is new to the file."""
        has_audio = has_new_name = False
        with self.database.transaction(creates=True) as db:
            for change in changes:
                number, events = change.row.number, change.events
                if events and isinstance(events[0], Start):
                    db.execute(_INSERT, change.row)
                if not db.execute(_UPDATE, change.row._asdict()).rowcount:  # It has been deleted.
                    continue
                rows = [(number, event.seq, event.model_dump_json()) for event in events]
                db.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", rows)
                has_new_name |= note_names(db, number, events)
                if change.wav:
                    has_audio = True
                    db.execute("REPLACE INTO audio VALUES (?, ?)", (number, change.wav))
            ids = [(stream_hash(stream), number) for stream, number in superseded]
            db.executemany("UPDATE calls SET heard_at = NULL WHERE stream_hash = ? AND number <= ?", ids)
            if has_audio:
                _keep_to_quota(db, audio_bytes)
        return has_new_name

    def expire(self, before: datetime, audio_bytes: int) -> bool:
        """Erase some of the calls that began before then. Returns whether there may be more."""
        with self.database.transaction(writes=True) as db:
            _keep_to_quota(db, audio_bytes)
            oldest = "SELECT number FROM calls WHERE number < ? LIMIT ?"
            erased = db.execute(
                f"DELETE FROM calls WHERE number IN ({oldest})", (first_number(before), _EXPIRED_AT_ONCE)
            )
            return erased.rowcount == _EXPIRED_AT_ONCE

    def recent(self, since: datetime) -> list[list[Event]]:
        """The events of each call that was heard since then, unless a later one has taken its id."""
        later = "SELECT 1 FROM calls AS later WHERE stream_hash = calls.stream_hash AND number > calls.number"
        with self.database.transaction() as db:
            query = f"SELECT number FROM calls WHERE heard_at >= ? AND NOT EXISTS ({later}) ORDER BY heard_at"
            return [_events(db, number) for (number,) in db.execute(query, [int(since.timestamp())]).fetchall()]

    def search(self, search: Search) -> list[Call]:
        """One more than its limit, if there are that many, so that a `Page` knows whether another follows."""
        conditions = _conditions(search)
        order = "doubt DESC, number DESC" if search.review else "number DESC"
        if search.cursor and search.review:
            doubt, key = search.cursor.split("-")
            conditions["(doubt, number) < (?, ?)"] = int(doubt), number_of(key)
        elif search.cursor:
            conditions["? > number"] = [number_of(search.cursor)]
        with self.database.transaction() as db:
            return [*map(_call, _where(db, _SELECT, conditions, f"ORDER BY {order} LIMIT {search.limit + 1}"))]

    def page(self, search: Search) -> Page:
        return Page.of(self.search(search), search)

    def count(self, search: Search) -> list[Count]:
        query = f"SELECT number / {_NUMBERS_AN_HOUR}, language, route, count(*), sum(wait) FROM calls"
        with self.database.transaction() as db:
            rows = _where(db, query, _conditions(search) | {"is_caller AND route NOT NULL": ()}, "GROUP BY 1, 2, 3")
        return [
            Count(hour=datetime.fromtimestamp(3600 * hour, UTC), language=code, route=route, calls=n, wait_seconds=wait)
            for hour, code, route, n, wait in rows
        ]

    def details(self, key: str) -> CallDetails | None:
        with self.database.transaction() as db:
            call = _find(db, key)
            return CallDetails(**dict(call), events=_events(db, number_of(key))) if call else None

    def audio(self, key: str) -> bytes | None:
        with self.database.transaction() as db:
            row = db.execute("SELECT wav FROM audio WHERE call = ?", [number_of(key)]).fetchone()
        return row and row[0]

    def label(self, label: Label) -> Call | None:
        with self.database.transaction(writes=True) as db:
            db.execute("UPDATE calls SET label = ? WHERE number = ?", (label.language, number_of(label.key)))
            return _find(db, label.key)

    def delete(self, key: str) -> Call | None:
        with self.database.transaction(writes=True) as db:
            call = _find(db, key)
            db.execute("DELETE FROM calls WHERE number = ?", [number_of(key)])
        return call


def _conditions(search: Search) -> dict[str, Sequence[object]]:
    """Each with its parameters."""
    is_undecided = search.language == UNDECIDED
    given: dict[str, object] = {
        "number >= ?": search.since and first_number(search.since),
        "number < ?": search.until and first_number(search.until),
        "language = ?": None if is_undecided else search.language,
        "route = ?": search.route,
        "reason = ?": search.reason,
        "(label NOT NULL) = ?": search.labelled,
        "words GLOB ?": search.q and _anywhere(search.q.strip().casefold()),
        "stream_hash = ?": search.stream and stream_hash(search.stream),
        f"json_extract({_START}, '$.stream') = ?": search.stream,
    }
    fixed = {"language IS NULL AND reason NOT NULL": is_undecided, "doubt IS NOT NULL AND label IS NULL": search.review}
    conditions: dict[str, Sequence[object]] = {condition: () for condition, holds in fixed.items() if holds}
    return conditions | {condition: [value] for condition, value in given.items() if value is not None}


def _anywhere(text: str) -> str:
    return "*" + "".join(f"[{letter}]" if letter in "*?[" else letter for letter in text if letter != "\0") + "*"


def _where(db: sqlite3.Connection, query: str, conditions: dict[str, Sequence[object]], rest: str) -> list[Any]:
    parameters = [value for values in conditions.values() for value in values]
    return db.execute(f"{query} WHERE {' AND '.join(conditions) or 1} {rest}", parameters).fetchall()


def _find(db: sqlite3.Connection, key: str) -> Call | None:
    row = db.execute(f"{_SELECT} WHERE number = ?", [number_of(key)]).fetchone()
    return row and _call(row)


def _call(row: Sequence[Any]) -> Call:
    number, start = row[0], Start.model_validate_json(row[1])
    known = key_of(number), start.stream, start_of(number), start.source, start.metadata, *row[2:]
    return Call.model_validate(dict(zip(Call.model_fields, known, strict=True)))


def _events(db: sqlite3.Connection, number: int) -> list[Event]:
    rows = db.execute("SELECT json FROM events WHERE call = ? ORDER BY seq", [number])
    return [EVENT.validate_json(text) for (text,) in rows]


def _keep_to_quota(db: sqlite3.Connection, most_bytes: int) -> None:
    """The oldest audio goes first, and that of labelled calls last."""
    if (surplus := db.execute("SELECT total(length(wav)) FROM audio").fetchone()[0] - most_bytes) <= 0:
        return
    query = "SELECT call, length(wav) FROM audio CROSS JOIN calls ON call = number ORDER BY label NOT NULL, call"
    for number, size in db.execute(query).fetchall():
        db.execute("DELETE FROM audio WHERE call = ?", [number])
        if (surplus := surplus - size) <= 0:
            return
