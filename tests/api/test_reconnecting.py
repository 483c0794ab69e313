import asyncio
import queue
import threading

import pytest

from earmark import EarmarkError, subscribe, subscribe_async
from tests.support.daemon import PATIENCE, Daemon, free_port, listen, metrics, wait_for


def place(daemon, stream):
    listen(daemon, [], f"rate=8000&encoding=mulaw&stream={stream}")


def blocking(url, found):
    for event in subscribe(url, types=["decision"], reconnect=True):
        found.put(event.stream)
        if event.stream == "last":
            return


def asynchronous(url, found):
    async def follow():
        async for event in subscribe_async(url, types=["decision"], reconnect=True):
            found.put(event.stream)
            if event.stream == "last":
                return

    asyncio.run(follow())


def test_each_decision_comes_once_across_a_kill_and_a_stop(classifier, tmp_path):
    port, data, queues = free_port(), {"EARMARK_DATA_DIR": str(tmp_path)}, (queue.Queue(), queue.Queue())

    def expect(*streams):
        assert [[found.get(timeout=PATIENCE) for _ in streams] for found in queues] == [list(streams)] * 2

    with Daemon(port=port, env=data) as daemon:
        place(daemon, "before")
        for follow, found in zip((blocking, asynchronous), queues, strict=True):
            threading.Thread(target=follow, args=(daemon.url, found), daemon=True).start()
        wait_for(lambda: metrics(daemon)["earmark_subscribers",] == 2, "the subscribers")
        place(daemon, "first")
        expect("first")
        daemon.http.get("/v1/calls")  # This waits for the history.
        daemon.process.kill()
    with Daemon(env=data) as elsewhere:  # The subscribers cannot find it.
        place(elsewhere, "missed")
    with Daemon(port=port, env=data) as daemon:
        expect("missed")
        place(daemon, "last")
        expect("last")


def test_a_wrong_address_or_request_is_not_tried_for_ever(daemon):
    with pytest.raises(EarmarkError, match="cannot reach"):
        next(subscribe(f"127.0.0.1:{free_port()}", reconnect=True))
    with pytest.raises(EarmarkError, match="no such type"):
        next(subscribe(daemon.url, types="desicion", reconnect=True))
