"""A call's events as rows of the history."""

import sqlite3
from collections.abc import Iterable

from earmark.events import EVENT, Event


def add_events(db: sqlite3.Connection, call: int, events: Iterable[Event]) -> None:
    rows = [(call, event.seq, event.model_dump_json()) for event in events]
    db.executemany("INSERT OR IGNORE INTO events (call, seq, text) VALUES (?, ?, ?)", rows)


def read_events(db: sqlite3.Connection, call: int) -> list[Event]:
    rows = db.execute("SELECT text FROM events WHERE call = ? AND NOT is_erased ORDER BY seq", [call])
    return [EVENT.validate_json(text) for (text,) in rows]
