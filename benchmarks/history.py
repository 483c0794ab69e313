"""How long the history takes to answer with very many calls, beside one plain read of the same table.

Run it from the checkout, with the `test` extra: `python -m benchmarks.history`.
"""

import random
import tempfile
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np

from earmark.common.calls import KeyClock, microseconds, number_of
from earmark.history.callers import CallerStore
from earmark.history.calls import Search
from earmark.history.entry import CALLER, Change, Row
from earmark.history.store import HistoryStore
from tests.history.support import NOON, events_of

_WEEK = timedelta(days=7)
_ROUNDS, _AT_ONCE = 5, 10_000


def measure(*, calls: int = 1_000_000) -> None:
    """Print a Markdown table.

    Args:
        calls: Over a week. Each has a UUID and two telephone numbers, and of its events only the `start`.
    """
    with tempfile.TemporaryDirectory() as folder:
        store = HistoryStore(Path(folder), CallerStore(Path(folder), days=365))
        store.callers.remember(*((f"+1555{number:07}", "es", datetime.now(UTC)) for number in range(calls // 10)))
        first = fill(store, calls)
        searches = {
            "The newest": Search(),
            "A page from the middle": Search(cursor=KeyClock().next_key(NOON + _WEEK / 2)),
            "An id": Search(stream=first),
            "One hour": Search(since=NOON, until=NOON + timedelta(hours=1)),
            "A language, a route and a reason": Search(language="es", route="es", reason="confident"),
            "The review queue": Search(review=True),
            "A route that no call has": Search(route="none"),
            "A number that no call has": Search(q="15550100999"),
            "A caller": Search(caller=store.search(Search(limit=1))[0].caller),
        }
        plain = _seconds(partial(_read_through, store))
        print("| a page of 50 calls | time | against reading through the table |\n|---|---|---|")
        work = {title: partial(store.page, search) for title, search in searches.items()}
        others = {
            "(The figures of all calls)": partial(store.count, Search()),
            "(The report)": partial(store.report, Search()),
            "(Recalling a caller's language)": partial(store.callers.recall, "+15550000000"),
            "(Erasing a call)": lambda: store.delete(store.search(Search(until=NOON + _WEEK / 2))[0].key),
        }
        for title, job in (work | others).items():
            print(f"| {title} | {1000 * (seconds := _seconds(job)):.1f} ms | {seconds / plain:.2f} |", flush=True)


def fill(store: HistoryStore, calls: int) -> str:
    """Returns the first id."""
    chance, template = random.Random(0), events_of("x")[0]

    def change(index: int) -> Change:
        at, language = NOON + _WEEK * index / calls, chance.choice(["en", "es", "fr"])
        metadata = {"from": f"+1555{chance.randrange(10**7):07}", "to": "+15550100"}
        start = template.model_copy(update={"stream": str(uuid.uuid4()), "metadata": metadata})
        outcome = language, language, "confident", 2.5, 0.99, 30.5, chance.randrange(1000), chance.choice("abcd")
        return Change(
            Row(number_of(KeyClock().next_key(at)), microseconds(at), "default", True, *outcome),
            [(CALLER, start)],
            True,
        )

    for first in range(0, calls, _AT_ONCE):
        store.write(map(change, range(first, min(first + _AT_ONCE, calls))), 0)
    return store.search(Search(until=NOON + timedelta(microseconds=1)))[0].stream


def _read_through(store: HistoryStore) -> None:
    for day in store.days():
        with day.transaction() as db:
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
