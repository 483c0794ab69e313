import asyncio

from earmark.errors import StoreError
from earmark.history.store import HistoryStore
from earmark.history.writer import Writer
from earmark.monitoring.health import Health
from tests.history.support import change_of, events_of


def test_those_who_wait_for_a_locked_file_share_one_try(tmp_path):
    tries = []

    def write(changes):
        tries.append(len(changes))
        raise StoreError("locked")

    async def ask():
        writer = Writer(HistoryStore(tmp_path), Health(), write)
        writer.add(change_of(events_of("a")))
        return await asyncio.gather(*(writer.save() for _ in range(20)))

    assert (asyncio.run(ask()), tries) == ([False] * 20, [1])
