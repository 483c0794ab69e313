import socket
from contextlib import suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.daemon import PATIENCE, Daemon, listen, read_until, refusal, wait_for

LISTEN = "/v1/listen?rate=8000&encoding=mulaw"


@pytest.fixture(scope="module")
def strict(classifier):
    with Daemon(config="[limits]\nsubscribers = 2\nmessage_mebibytes = 1\nidle_seconds = 1") as daemon:
        yield daemon


def raw(daemon, text):
    connection = socket.create_connection(("127.0.0.1", daemon.port), PATIENCE)
    connection.sendall(text.encode())
    return connection


def test_subscribers_are_limited_without_costing_a_call_and_give_their_place_back(strict):
    def has_room():
        with suppress(InvalidStatus), strict.connect("/v1/events"):
            return True

    with strict.connect("/v1/events"), strict.connect("/v1/events?stream=a"):
        for path in ("/v1/events", "/v1/spectrogram?stream=a"):
            assert refusal(strict, path) == (503, "the limit of 2 subscribers (limits.subscribers) is reached")
        assert listen(strict, [], "rate=8000&encoding=mulaw&stream=a")[-1]["type"] == "end"
        assert strict.http.get("/v1/streams/a/decision?wait=1").is_success
    wait_for(has_room, "a free place")


def test_too_large_a_message_closes_its_socket(strict):
    with strict.connect(LISTEN) as sender:
        with suppress(ConnectionClosed):
            sender.send(bytes((1 << 20) + 1))
        with pytest.raises(ConnectionClosed) as closed:
            read_until(sender, "end")
    assert closed.value.rcvd.code == 1009


def test_whoever_stalls_is_dropped_but_not_whoever_is_waiting_for_us(strict):
    with (
        strict.connect("/v1/events?types=end") as subscriber,
        strict.connect(LISTEN) as sender,
        raw(strict, "") as mute,
        raw(strict, "POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nRIFF") as upload,
        raw(strict, "POST /v1/twilio/route HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nCall") as form,
    ):
        assert strict.http.get("/v1/streams/nobody/decision?wait=1.5").status_code == 404
        assert [event.get("code") for event in read_until(sender, "end")] == [None, "stalled", None, None]
        assert read_until(subscriber, "end")
        assert mute.recv(1) == b""
        assert upload.recv(12) == form.recv(12) == b"HTTP/1.1 408"
