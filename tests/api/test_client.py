import asyncio
import socket

import pytest

from earmark import EarmarkError, subscribe, subscribe_async
from earmark.events import End, Start
from tests.support.daemon import Daemon, read_until


@pytest.fixture
def sender(daemon, request):
    """An open stream, named after the test."""
    with daemon.connect(f"/v1/listen?rate=8000&encoding=mulaw&stream={request.node.originalname}") as socket:
        yield socket
        socket.send('{"type":"end"}')
        read_until(socket, "end")


@pytest.mark.parametrize("form", ["http://{}", "http://{}/", "ws://{}/v1/events", "{}"])
def test_the_address_as_people_write_it(daemon, sender, request, form):
    events = subscribe(form.format(f"127.0.0.1:{daemon.port}"), stream=request.node.originalname)
    assert isinstance(next(events), Start)


def test_asyncio(daemon):
    async def follow():
        with daemon.connect("/v1/listen?rate=8000&encoding=mulaw&stream=a%26b") as sender:
            events = subscribe_async(daemon.url, stream="a&b", types=["start", "end"])
            start = await anext(events)
            sender.send('{"type":"end"}')
            return start, await anext(events)

    assert tuple(map(type, asyncio.run(follow()))) == (Start, End)


def test_a_refusal_gives_the_daemons_reason(daemon):
    with pytest.raises(EarmarkError, match="400: types: no such type 'desicion'"):
        next(subscribe(daemon.url, types=["desicion"]))


@pytest.mark.parametrize("url", ["http://127.0.0.1:abc", "127.0.0.1:99999", "http://[::1"])
def test_a_malformed_address(url):
    with pytest.raises(EarmarkError, match="is not a daemon's address"):
        next(subscribe(url))


def test_no_daemon():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(EarmarkError, match="cannot reach a daemon"):
            next(subscribe(f"http://127.0.0.1:{deaf.getsockname()[1]}"))


def test_loopback_does_not_go_through_the_environments_proxy(daemon, sender, request, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert isinstance(next(subscribe(daemon.url, stream=request.node.originalname)), Start)


def test_a_crash_is_not_mistaken_for_a_stop(classifier):
    with Daemon("--source", "demo") as daemon:
        events = subscribe(daemon.url)
        next(events)
        daemon.process.kill()
        with pytest.raises(EarmarkError, match="lost the connection"):
            list(events)
