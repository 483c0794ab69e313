"""Writes calls into the history, finds them, and erases them."""

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from earmark.events import Start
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
from earmark.history.entry import Change, Row, text_hash
from earmark.history.erasing import erase_calls, free_erased_rows
from earmark.history.event_rows import add_events, read_events
from earmark.history.names import note_names
from earmark.history.recent import Recent

_EXPIRED_AT_ONCE = 2000
"""So that new calls can be written in between."""
_NUMBERS_AN_HOUR = 3600 * 10**6 * KEYS_A_MICROSECOND
_INSERT = f"INSERT OR IGNORE INTO calls ({', '.join(Row._fields)}) VALUES ({', '.join('?' * len(Row._fields))})"
_UPDATE = f"""UPDATE calls SET {", ".join(f"{name} = :{name}" for name in Row._fields[4:-1])},
    heard_at = CASE WHEN heard_at NOT NULL THEN :heard_at END WHERE number = :number"""
_SUPERSEDE = """UPDATE calls SET heard_at = NULL
    WHERE number = (SELECT max(number) FROM calls WHERE stream_hash = ? AND number < ?)"""
_HAS_WORDS = "words.text GLOB ?"
_START = "(SELECT text FROM events WHERE call = number AND seq = 0 AND NOT is_erased)"
_SELECT = f"""SELECT number, {_START}, language, route, reason, confidence, wait, seconds, label, doubt / 1000.0,
    EXISTS (SELECT 1 FROM audio WHERE call = number)"""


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
                    _add_call(db, change.row, events[0])
                if not db.execute(_UPDATE, change.row._asdict()).rowcount:  # It has been deleted.
                    continue
                add_events(db, number, events)
                has_new_name |= note_names(db, number, events)
                if change.wav:
                    has_audio = True
                    db.execute("REPLACE INTO audio (call, wav) VALUES (?, ?)", (number, change.wav))
            db.executemany(_SUPERSEDE, [(text_hash(stream), number) for stream, number in superseded])
            if has_audio:
                _keep_to_quota(db, audio_bytes)
        return has_new_name

    def expire(self, before: datetime, audio_bytes: int) -> bool:
        """Erase some of the calls that began before then. Returns whether there may be more."""
        with self.database.transaction(writes=True) as db:
            _keep_to_quota(db, audio_bytes)
            query = f"SELECT number FROM calls WHERE number < ? LIMIT {_EXPIRED_AT_ONCE}"
            erase_calls(db, oldest := [number for (number,) in db.execute(query, [first_number(before)])])
            free_erased_rows(db)
        return len(oldest) == _EXPIRED_AT_ONCE

    def recent(self, since: datetime) -> list[Recent]:
        """Each call that was open since then, unless a later one has taken its id."""
        query = "SELECT number, default_route, heard_at FROM calls WHERE heard_at >= ? ORDER BY heard_at"
        with self.database.transaction() as db:
            rows = db.execute(query, [int(since.timestamp())]).fetchall()
            return [
                Recent(read_events(db, number), route, datetime.fromtimestamp(at, UTC)) for number, route, at in rows
            ]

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
        query = f"SELECT number / {_NUMBERS_AN_HOUR}, language, route, count(*), sum(wait)"
        with self.database.transaction() as db:
            rows = _where(db, query, _conditions(search) | {"is_counted AND route NOT NULL": ()}, "GROUP BY 1, 2, 3")
        return [
            Count(hour=datetime.fromtimestamp(3600 * hour, UTC), language=code, route=route, calls=n, wait_seconds=wait)
            for hour, code, route, n, wait in rows
        ]

    def details(self, key: str) -> CallDetails | None:
        with self.database.transaction() as db:
            call = _find(db, key)
            return CallDetails(**dict(call), events=read_events(db, number_of(key))) if call else None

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
            erase_calls(db, [number_of(key)])
        return call


def _add_call(db: sqlite3.Connection, row: Row, start: Start) -> None:
    words = "\n".join((start.stream, *start.metadata.values())).casefold().replace("\0", "")
    db.execute(_SUPERSEDE, (row.stream_hash, row.number))
    db.execute(_INSERT, row)
    db.execute("INSERT OR IGNORE INTO words (number, text) VALUES (?, ?)", (row.number, words))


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
        _HAS_WORDS: search.q and _anywhere(search.q.strip().casefold()),
        "stream_hash = ?": search.stream and text_hash(search.stream),
        f"json_extract({_START}, '$.stream') = ?": search.stream,
    }
    fixed = {"language IS NULL AND reason NOT NULL": is_undecided, "doubt IS NOT NULL AND label IS NULL": search.review}
    conditions: dict[str, Sequence[object]] = {condition: () for condition, holds in fixed.items() if holds}
    return conditions | {condition: [value] for condition, value in given.items() if value is not None}


def _anywhere(text: str) -> str:
    return "*" + "".join(f"[{letter}]" if letter in "*?[" else letter for letter in text if letter != "\0") + "*"


def _where(db: sqlite3.Connection, query: str, conditions: dict[str, Sequence[object]], rest: str) -> list[Any]:
    parameters = [value for values in conditions.values() for value in values]
    tables = "words CROSS JOIN calls USING (number)" if _HAS_WORDS in conditions else "calls"
    return db.execute(f"{query} FROM {tables} WHERE {' AND '.join(conditions) or 1} {rest}", parameters).fetchall()


def _find(db: sqlite3.Connection, key: str) -> Call | None:
    row = db.execute(f"{_SELECT} FROM calls WHERE number = ?", [number_of(key)]).fetchone()
    return row and _call(row)


def _call(row: Sequence[Any]) -> Call:
    number, start = row[0], Start.model_validate_json(row[1])
    known = key_of(number), start.stream, start_of(number), start.source, start.metadata, *row[2:]
    return Call.model_validate(dict(zip(Call.model_fields, known, strict=True)))


def _keep_to_quota(db: sqlite3.Connection, most_bytes: int) -> None:
    """The oldest audio goes first, and that of labelled calls last."""
    if (surplus := db.execute("SELECT total(length(wav)) FROM audio").fetchone()[0] - most_bytes) <= 0:
        return
    query = "SELECT call, length(wav) FROM audio CROSS JOIN calls ON call = number ORDER BY label NOT NULL, call"
    for number, size in db.execute(query).fetchall():
        db.execute("DELETE FROM audio WHERE call = ?", [number])
        if (surplus := surplus - size) <= 0:
            return
