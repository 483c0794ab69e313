"""A call as rows of its day's database."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields

from earmark.events import EVENT, Event, Start
from earmark.history.entry import CALLER, Change, Row
from earmark.history.names import names_in

COLUMNS = ", ".join(_NAMES := [field.name for field in fields(Row)])
_INSERT = f"INSERT OR IGNORE INTO calls ({COLUMNS}) VALUES ({', '.join(f':{name}' for name in _NAMES)})"
_UPDATE = f"""UPDATE calls SET {", ".join(f"{name} = :{name}" for name in _NAMES[2:-1])},
    heard_at = CASE WHEN heard_at NOT NULL AND NOT :is_superseded THEN :heard_at END WHERE number = :number"""


def write_change(db: sqlite3.Connection, change: Change) -> bool:
    """Returns False if the call has been erased. Writing a change again does no harm."""
    number = change.row.number
    if change.is_new:
        db.execute(_INSERT, vars(change.row))
    if not db.execute(_UPDATE, vars(change.row) | {"is_superseded": change.is_superseded}).rowcount:
        return False
    for leg, event in change.events:
        if isinstance(event, Start):
            words = "\n".join((event.stream, *event.metadata.values())).casefold().replace("\0", "")
            verb = "REPLACE" if leg == CALLER else "INSERT OR IGNORE"
            db.execute(f"{verb} INTO texts VALUES (?, ?, ?)", (number, event.stream, words))
    write_events(db, number, change.events)
    return True


def write_events(db: sqlite3.Connection, call: int, events: Iterable[tuple[int, Event]]) -> None:
    for leg, event in events:
        db.execute("REPLACE INTO events VALUES (?, ?, ?, ?)", (call, leg, event.seq, event.model_dump_json()))
        db.executemany("INSERT OR IGNORE INTO mentions VALUES (?, ?)", [(call, name) for name in names_in(event)])


def read_legs(db: sqlite3.Connection, call: int) -> dict[int, list[Event]]:
    legs = defaultdict(list)
    for leg, text in db.execute("SELECT leg, text FROM events WHERE call = ? ORDER BY leg, seq", [call]):
        legs[leg].append(EVENT.validate_json(text))
    return dict(legs)
