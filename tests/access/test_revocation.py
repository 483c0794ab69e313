"""What is open already needs a valid credential too, on ZeroMQ as well."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import zmq
from websockets.exceptions import ConnectionClosedError
from zmq.utils.monitor import recv_monitor_message

from tests.support import zeromq
from tests.support.daemon import PATIENCE, Daemon, listen, read_until, wait_for

KEPT, REVOKED, AUDIO = "the-token-that-is-kept", "the-token-that-is-revoked", "the-token-for-audio"
CONFIG = f"token = '{KEPT}'\ntokens = {{events = ['{REVOKED}'], audio = ['{AUDIO}']}}\n"
LISTEN = "rate=8000&encoding=alaw"


@pytest.fixture
def guarded(classifier):
    with Daemon(config=CONFIG) as daemon:
        yield daemon


def subscriber(daemon, token):
    return zeromq.subscriber(
        daemon, "", **{"plain_username": b"any", "plain_password": token.encode()} if token else {}
    )


def heard_by(daemon, socket, stream):
    """Opens streams of that name until the subscriber receives one."""

    def has_arrived():
        listen(daemon, [], f"{LISTEN}&token={KEPT}&stream={stream}")
        return socket.poll(100) and zeromq.receive(socket)["stream"] == stream

    return wait_for(has_arrived, "ZeroMQ")


def streams_heard(socket):
    streams = set()
    while socket.poll(0):
        streams.add(zeromq.receive(socket)["stream"])
    return streams


def assert_closed(socket):
    with pytest.raises(ConnectionClosedError, match=r"1008.*no longer valid"):
        list(socket)


def test_zeromq_admits_only_a_token_for_events(guarded):
    for token in (None, "wrong", AUDIO):
        with zmq.Context() as context, context.socket(zmq.SUB) as socket, socket.get_monitor_socket() as monitor:
            socket.linger, monitor.rcvtimeo = 0, PATIENCE * 1000
            if token:
                socket.plain_username, socket.plain_password = b"any", token.encode()
            socket.connect(guarded.zeromq)
            while "HANDSHAKE" not in (outcome := recv_monitor_message(monitor)["event"].name):
                pass
            assert "FAILED" in outcome
            socket.disable_monitor()
    for token in (KEPT, REVOKED):
        with subscriber(guarded, token) as socket:
            assert heard_by(guarded, socket, "call")


def test_a_revoked_token_loses_what_it_had_open_and_others_keep_theirs(guarded):
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        kept, revoked = (stack.enter_context(guarded.connect(f"/v1/events?token={token}")) for token in (KEPT, REVOKED))
        kept_queue, revoked_queue = (stack.enter_context(subscriber(guarded, token)) for token in (KEPT, REVOKED))
        heard_by(guarded, revoked_queue, "before")
        call = stack.enter_context(guarded.connect(f"/v1/listen?{LISTEN}&stream=call&token={AUDIO}"))
        waiting = pool.submit(guarded.http.get, f"/v1/streams/later/decision?wait=100&token={REVOKED}")
        wait_for(lambda: "earmark_subscribers 4" in guarded.http.get(f"/metrics?token={KEPT}").text, "the request")

        guarded.reload(f"token = '{KEPT}'")
        assert_closed(revoked)
        assert_closed(call)
        assert waiting.result().status_code == 401
        wait_for(lambda: read_until(kept, "end")[-1]["stream"] == "call", "the call's end")
        heard_by(guarded, kept_queue, "after")
        assert "after" not in streams_heard(revoked_queue)


def test_the_first_token_shuts_out_those_who_needed_none(classifier):
    with Daemon() as daemon, daemon.connect("/v1/events") as socket, subscriber(daemon, None) as stranger:
        heard_by(daemon, stranger, "before")
        daemon.reload(CONFIG)
        assert_closed(socket)
        with subscriber(daemon, KEPT) as admitted:
            heard_by(daemon, admitted, "after")
        assert "after" not in streams_heard(stranger)
