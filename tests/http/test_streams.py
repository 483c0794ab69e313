"""/v1/events, /v1/streams and ZeroMQ."""

import json

import pytest

from tests.support import zeromq
from tests.support.daemon import PATIENCE, listen, read_until, refusal

SECOND = bytes(16000)


def query(stream):
    return f"rate=8000&encoding=s16le&stream={stream}"


def test_a_subscriber_gets_what_the_sender_gets_of_its_stream_only(daemon):
    with daemon.connect("/v1/events?stream=followed") as socket:
        listen(daemon, [SECOND], query("followed-not"))
        events = listen(daemon, [SECOND], query("followed"))
        assert read_until(socket, "end") == events


def test_types_filter(daemon):
    with daemon.connect("/v1/events?stream=typed&types=decision,END") as socket:
        listen(daemon, [SECOND], query("typed"))
        assert [event["type"] for event in read_until(socket, "end")] == ["decision", "end"]


def test_an_unknown_type_is_refused(daemon):
    status, detail = refusal(daemon, "/v1/events?types=decisions")
    assert status == 400
    assert "'decisions'" in detail


def test_a_latecomer_first_gets_the_start_and_the_latest_state(daemon):
    with daemon.connect(f"/v1/listen?{query('under-way')}") as sender:
        sender.send(SECOND)
        events = [json.loads(sender.recv(PATIENCE)) for _ in range(11)]
        with daemon.connect("/v1/events?stream=under-way") as latecomer:
            assert read_until(latecomer, "update") == [events[0], events[-1]]


def test_a_streams_state_is_there_while_it_is_open_and_after_its_end(daemon):
    with daemon.connect(f"/v1/listen?{query('%C3%B1%201')}") as sender:
        assert daemon.http.get("/v1/streams/ñ 1").json()["end"] is None
        sender.send('{"type":"end"}')
        start, decision, end = read_until(sender, "end")
    state = daemon.http.get("/v1/streams/ñ 1").json()
    assert (state["start"], state["decision"], state["end"]) == (start, decision, end)
    assert state in daemon.http.get("/v1/streams").json()
    assert daemon.http.get("/v1/streams/never-was").status_code == 404


@pytest.mark.parametrize(("topic", "kind"), [("update/z1/", "update"), ("end/z1/", "end")])
def test_zeromq_topics_select_by_type_and_whole_stream_id(daemon, topic, kind):
    with zeromq.subscriber(daemon, topic) as socket:
        zeromq.await_subscription(daemon, socket)
        listen(daemon, [SECOND], query("z12"))
        wanted = [event for event in listen(daemon, [SECOND], query("z1")) if event["type"] == kind]
        assert [zeromq.receive(socket) for _ in wanted] == wanted != []
