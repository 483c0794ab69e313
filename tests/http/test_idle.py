"""Who is dropped for doing nothing, and who is not. No test says how soon: each waits for the drop, or outlasts one."""

import signal
import socket
from contextlib import suppress

import httpx
import pytest

from tests.support.daemon import PATIENCE, UPGRADE, Daemon, listen, patched, read_until, wait_for
from tests.support.tls import certify, table

LISTEN = "/v1/listen?rate=8000&encoding=mulaw"
CONFIG = "limits.idle_seconds = 2\ndecision.deadline_seconds = 200\ncalls.idle_seconds = 200\n"
# While a file called `hold` is in the daemon's folder, it takes in no audio.
IMPATIENT = patched("""
import asyncio, os
from earmark.http import server
from earmark.live.feed import Feed

async def write(*arguments, real=Feed.write):
    while os.path.exists("hold"):
        await asyncio.sleep(0.01)
    await real(*arguments)

Feed.write, server._SILENT_PEER_SECONDS = write, 2
""")


@pytest.fixture(scope="module", params=["plain", "tls"])
def impatient(classifier, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    trust = certify(folder) if request.param == "tls" else None
    with Daemon(config=CONFIG + (table(folder) if trust else ""), command=IMPATIENT, tls=trust) as daemon:
        daemon.trust = trust
        yield daemon


def raw(daemon, text, trust=None):
    connection = socket.create_connection(("127.0.0.1", daemon.port), PATIENCE)
    if trust:
        connection = trust.wrap_socket(connection, server_hostname="127.0.0.1")
    connection.sendall(text.encode())
    return connection


def handshake(path):
    headers = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n"


def until_dropped(connection):
    """All that came before."""
    received = b""
    with connection, suppress(ConnectionResetError):
        while piece := connection.recv(4096):
            received += piece
    return received


def outlast_a_silent_peer(daemon):
    assert until_dropped(raw(daemon, handshake("/v1/events?stream=nobody"), daemon.trust)).startswith(b"HTTP/1.1 101")


@pytest.mark.parametrize("before", ["", "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"], ids=["first", "second"])
def test_a_request_whose_head_drips_is_dropped(impatient, before):
    def is_dropped():
        try:
            connection.sendall(b"a")
            return not connection.recv(4096)
        except OSError as error:
            return not isinstance(error, TimeoutError)

    with raw(impatient, f"{before}GET /", impatient.trust) as connection:
        connection.settimeout(0.05)
        wait_for(is_dropped, "the connection to close")


def test_a_silent_peer_is_dropped_and_its_call_ends_but_one_that_answers_pings_is_kept(impatient):
    with impatient.connect("/v1/events?stream=dead") as subscriber:
        outlast_a_silent_peer(impatient)
        until_dropped(raw(impatient, handshake("/v1/freeswitch?rate=8000&stream=dead"), impatient.trust))
        assert [event["type"] for event in read_until(subscriber, "end")] == ["start", "decision", "end"]


def test_a_sender_that_is_being_slowed_is_kept(impatient):
    (hold := impatient.config.parent / "hold").touch()
    with impatient.connect(LISTEN) as sender:
        try:
            for piece in (b"\xff" * 8000, b"\xff" * 8000, '{"type":"end"}'):
                sender.send(piece)
                sender.ping()
            for _ in range(2):
                outlast_a_silent_peer(impatient)
        finally:
            hold.unlink()
        assert read_until(sender, "end")[-1]["time"] == 2


def test_a_long_poll_outlives_the_idle_limit(impatient):
    request = "GET /v1/streams/late/decision?wait=100&format=text HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with raw(impatient, request, impatient.trust) as poll:
        assert until_dropped(raw(impatient, "", impatient.trust)) == b""
        listen(impatient, [], "rate=8000&encoding=mulaw&stream=late&default_route=operator")
        answer = until_dropped(poll)
    assert (answer[:12], answer[-8:]) == (b"HTTP/1.1 200", b"operator")


@pytest.mark.parametrize("path", [LISTEN, "/v1/events", "/v1/twilio", "/v1/listen?rate=8"])
def test_a_peer_that_leaves_before_its_handshake_is_answered_is_no_error(daemon, path):
    before = len(daemon.log)
    daemon.process.send_signal(signal.SIGSTOP)  # So that the request and its end are read together.
    try:
        raw(daemon, handshake(path)).close()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert listen(daemon, [])[-1]["type"] == "end"
    assert "Traceback" not in daemon.log[before:]


def test_the_stop_does_not_wait_for_an_idle_tls_clients_goodbye(classifier, tmp_path):
    trust = certify(tmp_path)
    with Daemon(config=table(tmp_path), tls=trust) as daemon, httpx.Client(verify=trust, trust_env=False) as idle:
        idle.get(f"{daemon.url}/healthz").raise_for_status()
        assert daemon.stop() == 0
        assert "ERROR" not in daemon.log  # uvicorn logs one when it gives up waiting.
