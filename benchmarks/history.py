"""How long the history takes to answer with very many calls, beside one plain read of the same table.

Run it from the checkout, with the `test` extra: `python -m benchmarks.history`.
"""

import random
import tempfile
import time
import uuid
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np

from earmark.history.calls import Search, first_number, key_of
from earmark.history.database import Database
from earmark.history.entry import text_hash
from earmark.history.event_rows import add_events
from earmark.history.store import HistoryStore
from tests.history.support import NOON, events_of, keep

_WEEK = timedelta(days=7)
_ROUNDS = 5


def measure(*, calls: int = 1_000_000) -> None:
    """Print a Markdown table.

    Args:
        calls: Over a week. Each has a UUID and two telephone numbers, and of its events only the `start`.
    """
    with tempfile.TemporaryDirectory() as folder:
        store = HistoryStore(Database(Path(folder)))
        first = _fill(store, calls)
        searches = {
            "The newest": Search(),
            "A page from the middle": Search(cursor=key_of(first_number(NOON + _WEEK / 2))),
            "An id": Search(stream=first),
            "One hour": Search(since=NOON, until=NOON + timedelta(hours=1)),
            "A language, a route and a reason": Search(language="es", route="es", reason="confident"),
            "The review queue": Search(review=True),
            "A route that no call has": Search(route="none"),
            "A number that no call has": Search(q="15550100999"),
        }
        plain = _seconds(partial(_read_through, store))
        print("| a page of 50 calls | time | against reading through the table |\n|---|---|---|")
        work = {title: partial(store.page, search) for title, search in searches.items()}
        for title, job in (work | {"(The figures of all calls)": partial(store.count, Search())}).items():
            print(f"| {title} | {1000 * (seconds := _seconds(job)):.0f} ms | {seconds / plain:.2f} |", flush=True)


def _fill(store: HistoryStore, calls: int) -> str:
    """Straight into the tables, which is far quicker. Returns the first id."""
    chance, start, ids = (
        random.Random(0),
        events_of("x")[0],
        [str(uuid.UUID(int=random.getrandbits(128))) for _ in range(calls)],
    )
    keep(store)
    with store.database.transaction(writes=True) as db:
        for index, stream in enumerate(ids):
            number, language = first_number(NOON + _WEEK * index / calls), chance.choice(["en", "es", "fr"])
            start.stream, start.metadata = stream, {"from": f"+1555{chance.randrange(10**7):07}", "to": "+15550100"}
            words = "\n".join((stream, *start.metadata.values()))
            row = number, language, language, text_hash(stream), chance.randrange(1000), number >> 30, "default"
            db.execute("INSERT INTO calls VALUES (?, ?, ?, 'confident', NULL, 1, ?, 2.5, 0.99, 30.5, ?, ?, ?)", row)
            db.execute("INSERT INTO words (number, text) VALUES (?, ?)", (number, words))
            add_events(db, number, [start])
    return ids[0]


def _read_through(store: HistoryStore) -> None:
    with store.database.transaction() as db:
        db.execute("SELECT count(label) FROM calls").fetchone()


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


if __name__ == "__main__":
    cyclopts.run(measure)
