"""The history's file: its tables, and how it is opened."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import ValidationError

from earmark.errors import StoreError

HISTORY_FILE = "history.sqlite"
FORMAT = 1

_APPLICATION = int.from_bytes(b"EMKH")
_LOCK_SECONDS = 30
_CALL = "call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE"
_ERASABLE = "text TEXT NOT NULL, is_erased INTEGER NOT NULL DEFAULT 0"
_PADDING = "padding BLOB NOT NULL DEFAULT (zeroblob(4096))"
_SCHEMA = (
    # A search reads through this table, so all that is bulky is in others.
    """CREATE TABLE calls (
        number INTEGER PRIMARY KEY, language TEXT, route TEXT, reason TEXT, label TEXT, is_counted INTEGER NOT NULL,
        stream_hash INTEGER NOT NULL, wait REAL, confidence REAL, seconds REAL, doubt INTEGER, heard_at INTEGER,
        default_route TEXT NOT NULL
    )""",
    "CREATE INDEX by_stream ON calls (stream_hash)",
    "CREATE INDEX by_doubt ON calls (doubt) WHERE doubt IS NOT NULL AND label IS NULL",
    "CREATE INDEX by_heard_at ON calls (heard_at)",
    # What can tell who called is in the next four, whose shape erasing.py explains.
    f"CREATE TABLE words (number INTEGER PRIMARY KEY, {_ERASABLE})",
    f"CREATE TABLE events (id INTEGER PRIMARY KEY, call INTEGER NOT NULL, seq INTEGER NOT NULL, {_ERASABLE})",
    f"CREATE TABLE audio ({_CALL} PRIMARY KEY, {_PADDING}, wav BLOB NOT NULL)",
    f"CREATE TABLE voices (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, digest TEXT, {_PADDING}, name TEXT NOT NULL)",
    "CREATE UNIQUE INDEX by_call ON events (call, seq) WHERE NOT is_erased",
    f"CREATE TABLE mentions ({_CALL}, voice INTEGER NOT NULL, PRIMARY KEY (call, voice)) WITHOUT ROWID",
    "CREATE INDEX by_voice ON mentions (voice)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class Database:
    """Any thread and any process may use it. Its methods raise `StoreError`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / HISTORY_FILE

    @contextmanager
    def transaction(self, *, writes: bool = False, creates: bool = False) -> Iterator[sqlite3.Connection]:
        """Unless it `creates` the file, a missing one is an empty history."""
        try:
            if creates and not self.path.exists():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                os.close(os.open(self.path, os.O_CREAT, 0o600))
            is_on_disk = creates or (self.path.exists() and self.path.stat().st_size)
            with closing(sqlite3.connect(self.path if is_on_disk else "", _LOCK_SECONDS, isolation_level=None)) as db:
                # With the default journal, and not a write-ahead log, what is deleted is in no file afterwards.
                db.executescript("PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY")
                db.execute("BEGIN IMMEDIATE" if writes or creates else "BEGIN")
                self._check(db)
                yield db
                db.commit()
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self.path}: {getattr(error, 'strerror', None) or error}") from error
        except ValidationError as error:
            raise StoreError(f"{self.path}: a call in it is damaged") from error

    def _check(self, db: sqlite3.Connection) -> None:
        if not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            for statement in _SCHEMA:
                db.execute(statement)
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise StoreError(f"{self.path} is not Earmark's history")
        if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise StoreError(f"{self.path} has format {found}, and this release reads up to {FORMAT}; upgrade Earmark")
