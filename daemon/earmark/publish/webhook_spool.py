"""Keeps the events that a webhook has yet to take on disk, so that a restart loses none."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

log = logging.getLogger(__name__)

FORMAT = 1

_RETRY_SECONDS = 5
_SCHEMA = """CREATE TABLE IF NOT EXISTS deliveries (
    id TEXT UNIQUE NOT NULL, receiver TEXT NOT NULL, stream TEXT NOT NULL, type TEXT NOT NULL, body BLOB NOT NULL,
    made_at REAL NOT NULL
)"""


class Delivery(NamedTuple):
    id: str
    receiver: str
    """A hash of its URL, which may hold a secret."""
    stream: str
    type: str
    body: bytes
    made_at: float


class Spool:
    """Writes on another thread. While the disk fails, the changes wait in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._changes: dict[str, Delivery | None] = {}
        """None stands for a removal."""
        self._has_changes, self._saving = asyncio.Event(), asyncio.Lock()
        self._is_failing = False

    def read(self) -> list[Delivery]:
        """The oldest first. A damaged file makes way for a new one."""
        try:
            if self._path.exists():
                with self._opened() as db:
                    return [Delivery(*row) for row in db.execute("SELECT * FROM deliveries ORDER BY rowid")]
        except (OSError, sqlite3.Error) as error:
            log.warning("the webhooks that wait in %s cannot be read: %s", self._path, error)
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                with suppress(OSError):
                    log.warning("it is kept as %s", self._path.rename(f"{self._path}.damaged-{time.time():.0f}"))
        return []

    def add(self, delivery: Delivery) -> None:
        self._changes[delivery.id] = delivery
        self._has_changes.set()

    def remove(self, delivery: Delivery) -> None:
        if not self._changes.pop(delivery.id, None):
            self._changes[delivery.id] = None
            self._has_changes.set()

    async def keep_saving(self) -> NoReturn:
        while True:
            await self._has_changes.wait()
            if not await asyncio.shield(self.save()):
                await asyncio.sleep(_RETRY_SECONDS)

    async def save(self) -> bool:
        async with self._saving:
            changes, self._changes = self._changes, {}
            self._has_changes.clear()
            try:
                if changes:
                    await asyncio.to_thread(self._write, changes)
            except (OSError, sqlite3.Error) as error:
                if not self._is_failing:
                    log.warning("webhooks wait in memory alone, as %s cannot be written: %s", self._path, error)
                never_written = {key for key in self._changes if changes.get(key)}
                merged = changes | self._changes
                self._changes, self._is_failing = {key: merged[key] for key in merged if key not in never_written}, True
                self._has_changes.set()
            else:
                self._is_failing = False
            return not self._is_failing

    def _write(self, changes: Mapping[str, Delivery | None]) -> None:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(0o600)
        with self._opened() as db:
            db.executemany("DELETE FROM deliveries WHERE id = ?", [[key] for key in changes if not changes[key]])
            db.executemany("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?, ?, ?)", filter(None, changes.values()))

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as db, db:
            if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise sqlite3.NotSupportedError(f"it has format {found}; upgrade Earmark")
            db.execute("PRAGMA secure_delete = ON")
            if not found:
                db.executescript(f"{_SCHEMA}; PRAGMA user_version = {FORMAT}")
            yield db
