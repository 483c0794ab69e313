"""Erases calls so that no byte of their text is left in the file.

SQLite's `secure_delete` zeroes a row where it is, but not the copies that stay behind when a B-tree moves rows between
its pages. So private text never moves. `words` and `events` only grow at their ends, and a row is erased by writing as
many zeros over it. In `audio` and `voices`, a page of padding puts the text on overflow pages, which do not move.
"""

import sqlite3
from collections.abc import Iterable

_BLANK = "SET text = zeroblob(length(CAST(text AS BLOB))), is_erased = 1 WHERE NOT is_erased"
_SPARED_ROWS = 1500
"""More than three pages hold, since deleting a row can move those of its two neighbouring pages."""


def erase_calls(db: sqlite3.Connection, numbers: Iterable[int]) -> None:
    rows = [(number,) for number in numbers]
    db.executemany(f"UPDATE words {_BLANK} AND number = ?", rows)
    db.executemany(f"UPDATE events {_BLANK} AND call = ?", rows)
    db.executemany("DELETE FROM calls WHERE number = ?", rows)


def erase_event(db: sqlite3.Connection, call: int, seq: int) -> None:
    db.execute(f"UPDATE events {_BLANK} AND call = ? AND seq = ?", (call, seq))


def free_erased_rows(db: sqlite3.Connection) -> None:
    """Those that lie well before the first row that is kept."""
    for table in ("words", "events"):
        if kept := db.execute(f"SELECT rowid FROM {table} WHERE NOT is_erased ORDER BY rowid LIMIT 1").fetchone():
            last = f"SELECT rowid FROM {table} WHERE rowid < ? ORDER BY rowid DESC LIMIT 1 OFFSET {_SPARED_ROWS}"
            db.execute(f"DELETE FROM {table} WHERE rowid <= ({last})", kept)
        else:
            db.execute(f"DELETE FROM {table} WHERE is_erased")
