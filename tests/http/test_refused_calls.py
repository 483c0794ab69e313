"""A refused call is counted, and its router is answered, even if there is room again by the time that it asks."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.daemon import Daemon, listen, metrics, read_until, refusal, wait_for
from tests.telephony import wire
from tests.telephony.callers import calling, new_id, open_rtp, read_to_the_end

LISTEN = "/v1/listen?rate=8000&encoding=mulaw"
FULL = "earmark_calls_refused_total", "full"


@pytest.fixture(scope="module")
def small(classifier):
    with Daemon("--audiosocket", 0, config="max_streams = 1\ndecision.deadline_seconds = 200") as daemon:
        yield daemon


@contextmanager
def full(daemon):
    with daemon.connect(LISTEN) as socket:
        read_until(socket, "start")
        yield
        socket.send('{"type":"end"}')
        read_until(socket, "end")


def ask(daemon, call, query=""):
    """The wait is longer than the client's patience."""
    return daemon.http.get(f"/v1/streams/{call}/decision?wait=300{query}")


def be_refused(daemon, way, call):
    if way == "audiosocket":
        with calling(daemon, way, call) as connection:
            read_to_the_end(connection)
    elif way == "rtp":
        assert daemon.http.post("/v1/rtp", json={"stream": call}).status_code == 503
    else:
        path = {"listen": f"{LISTEN}&stream={call}", "asterisk": f"/v1/asterisk?stream={call}"}
        assert refusal(daemon, path.get(way, f"/v1/{way}"))[0] == 503


@pytest.mark.parametrize("way", ["listen", "audiosocket", "rtp", "asterisk"])
def test_a_refusal_is_counted_once_and_ends_the_wait(small, way):
    before = metrics(small).get(FULL, 0)
    with full(small):
        be_refused(small, way, call := new_id())
    answer = ask(small, call)
    assert (answer.status_code, "max_streams" in answer.json()["detail"]) == (503, True)
    assert ask(small, call, "&format=text").text == "default"
    assert metrics(small)[FULL] == before + 1


def test_a_call_that_is_refused_before_it_names_itself_ends_the_wait_too(classifier):
    with Daemon(config="max_streams = 1") as daemon:
        with full(daemon):
            be_refused(daemon, "jambonz", call := new_id())
        assert ask(daemon, call).status_code == 503


def test_a_wait_that_began_before_the_refusal_ends_too(small):
    with ThreadPoolExecutor() as pool:
        early = pool.submit(ask, small, call := new_id())
        wait_for(lambda: metrics(small)["earmark_subscribers",], "the question")
        with small.connect("/v1/twilio") as two_legs:
            two_legs.send(wire.twilio_start(call, ["inbound", "outbound"])[1])
            assert early.result().status_code == 503


def test_a_call_without_a_free_port_is_counted_and_answered(classifier):
    with Daemon() as daemon:
        port = open_rtp(daemon, new_id())
        assert daemon.http.post("/v1/rtp", json={"stream": "second", "port": port}).status_code == 409
        assert ask(daemon, "second", "&format=text").text == "default"
        assert metrics(daemon)["earmark_calls_refused_total", "taken"] == 1


@pytest.mark.parametrize("way", ["expect", "connect"])
def test_a_refusal_does_not_count_against_the_next_try(small, way):
    with full(small):
        be_refused(small, "listen", call := new_id())
    if way == "expect":
        small.http.post(f"/v1/streams/{call}/expect").raise_for_status()
    else:
        listen(small, [], f"rate=8000&encoding=mulaw&stream={call}")
        small.http.post(f"/v1/streams/{call}/forget").raise_for_status()
    assert small.http.get(f"/v1/streams/{call}/decision").status_code == 404


def test_listen_counts_its_other_refusals_and_they_leave_the_ids_owner_alone(small):
    with small.connect(f"{LISTEN}&stream=mine") as socket:
        assert refusal(small, f"{LISTEN}&stream=mine")[0] == 409
        socket.send('{"type":"end"}')
        read_until(socket, "end")
    assert refusal(small, f"{LISTEN}&stream=a/b")[0] == 400
    assert [metrics(small)["earmark_calls_refused_total", why] for why in ("taken", "bad-id")] == [1, 1]
    small.http.post("/v1/streams/mine/forget").raise_for_status()
    assert small.http.get("/v1/streams/mine/decision").status_code == 404
