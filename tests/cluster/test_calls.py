"""Any replica answers for any call."""

import asyncio
import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx
import nats
import pytest

from earmark.audio.files import read
from earmark.common.assets import DEMO_RECORDING
from earmark.common.units import RATE
from tests.cluster.support import (
    MAX_STREAMS,
    PASSWORD,
    TOKEN,
    about,
    calling,
    following,
    local_streams,
    open_streams,
    page_on,
    socket_to,
)
from tests.support.daemon import PATIENCE, metrics, wait_for
from tests.telephony import wire
from tests.telephony.callers import new_id


def wait_until_shown(replica, stream):
    wait_for(lambda: stream in open_streams(replica), f"{stream} to be shown")


def test_a_subscriber_elsewhere_gets_the_very_events_in_order(cluster, phrase, webhook):
    here, there, yonder = cluster.replicas
    stream = "* > .é $KV=2E."
    with following(there) as everything, following(yonder, stream=stream) as one:
        with calling(here, stream) as probe:  # Updates are fetched only a moment after they are first wanted.
            probe.keep_saying(bytes(800))
            one.wait_for(stream, "update"), everything.wait_for(stream, "update")
            probe.hang_up()
        for subscriber in (one, everything):
            subscriber.wait_for(stream, "end")
            subscriber.events.clear()
        with calling(here, stream) as caller:
            caller.say(phrase["it"])
            end = caller.hang_up()
        one.wait_for(stream, "end"), everything.wait_for(stream, "end")
    assert len(caller.events) > 40
    assert one.events == everything.events == caller.events
    wait_for(lambda: end in webhook.events, "the webhook")
    assert webhook.events.count(end) == 1


def test_a_decision_is_awaited_on_any_replica_before_its_call_and_kept_after_it(cluster, phrase):
    stream = new_id()
    with ThreadPoolExecutor() as pool:
        asked = [pool.submit(one.http.get, about(stream, "/decision?wait=100")) for one in cluster.replicas]
        with calling(cluster.proxy, stream) as caller:
            decision = caller.say(phrase["fr"])
            assert [answer.result().json() for answer in asked] == [decision] * 3
    assert decision["route"] == "fr"
    for replica in cluster.replicas:
        wait_for(lambda replica=replica: replica.http.get(about(stream)).json()["end"], "the end")
        assert "fr" in replica.http.post("/v1/jambonz/route", json={"call_sid": stream}).text


def test_requests_about_a_call_reach_the_replica_that_has_it(cluster, phrase):
    here, there, yonder = cluster.replicas
    stream = ".."
    with socket_to(here, "/v1/freeswitch", stream=stream, rate=8000) as switch:
        switch.send(wire.pcm(phrase["fr"]))
        assert there.http.get(about(stream, "/decision?wait=100&format=text")).text == "fr"
        wait_for(lambda: there.http.get(about(stream)).json()["update"]["time"] > 3.5, "the latest update")

        for action in ("/pause", "/resume", "/forget"):
            assert there.http.post(about(stream, action)).status_code == 204
        assert yonder.http.get(about(stream, "/decision")).status_code == 404
        switch.send(wire.pcm(phrase["it"]))
        assert yonder.http.get(about(stream, "/decision?wait=100&format=text")).text == "it"

        refused = there.http.post(about(stream, "/speakers"), data={"voice": "unknown-9", "name": "Ana"})
        assert (refused.status_code, refused.json()) == (404, {"detail": "no voice on '..' is called 'unknown-9'"})
        assert there.http.delete(about(stream), headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert local_streams(here) == 1
        assert there.http.delete(about(stream)).status_code == 204
        wait_for(lambda: local_streams(here) == 0, "the call to end")
    for replica in cluster.replicas:
        wait_for(lambda replica=replica: replica.http.get(about(stream)).json()["end"], "the end to be known")
    assert there.http.post(about(stream, "/forget")).status_code == 204
    assert [replica.http.get(about(stream, "/decision")).status_code for replica in cluster.replicas] == [404] * 3


def test_forget_straight_after_the_decision_of_a_call_that_ends_reaches_every_replica(cluster, phrase):
    here, there, _ = cluster.replicas
    stream = new_id()
    with socket_to(here, "/v1/listen", stream=stream, rate=8000, encoding="mulaw", end_on_decision="true") as switch:
        switch.send(phrase["en"])
        assert there.http.get(about(stream, "/decision?wait=100&format=text")).text == "en"
        assert there.http.post(about(stream, "/forget")).status_code == 204
    assert [replica.http.get(about(stream, "/decision")).status_code for replica in cluster.replicas] == [404] * 3


def test_a_spectrogram_is_carried_to_another_replica(cluster, phrase):
    here, there, _ = cluster.replicas
    with calling(here, "seen") as caller:
        wait_until_shown(there, "seen")
        with socket_to(here, "/v1/spectrogram", stream="seen") as near:
            with socket_to(there, "/v1/spectrogram", stream="seen") as far:
                caller.keep_saying(phrase["en"])
                columns = far.recv(PATIENCE)
                caller.hang_up()
                list(far)  # It closes with the stream.
            assert columns in list(near)
    assert len(columns) == struct.calcsize("<I") + 5 * 80


def test_a_reloaded_page_gets_its_spectrogram_from_any_replica_even_after_the_end(cluster, phrase):
    here, there, yonder = cluster.replicas
    past = partial(socket_to, path="/v1/spectrogram", stream=(stream := new_id()), past="true")
    with calling(here, stream) as caller:
        wait_until_shown(there, stream), wait_until_shown(yonder, stream)
        with past(there) as far:
            caller.keep_saying(phrase["en"])
            columns = far.recv(PATIENCE)
        caller.hang_up()
    wait_for(lambda: stream not in open_streams(yonder), "the end to spread")
    with past(yonder) as far:
        assert next(iter(list(far))) == columns


def test_the_demo_is_stopped_through_any_replica(cluster):
    here, there, _ = cluster.replicas
    here.http.post("/v1/demo").raise_for_status()
    wait_until_shown(there, "demo")
    there.http.delete("/v1/demo").raise_for_status()
    end = wait_for(lambda: here.http.get(about("demo")).json()["end"], "its end")
    assert end["time"] < len(read(DEMO_RECORDING)) / RATE - 1


def test_the_proxy_keeps_a_browsers_pages_on_one_replica(cluster):
    def subscribers():
        return [metrics(replica)["earmark_subscribers",] for replica in cluster.replicas]

    wait_for(lambda: not any(subscribers()), "earlier subscribers to leave")
    with page_on(cluster.proxy), page_on(cluster.proxy):
        assert sorted(subscribers()) == [0, 0, 2]


def test_an_expected_audiosocket_call_may_land_on_any_replica(cluster):
    proxy, streams = cluster.proxy, [new_id() for _ in range(3)]
    assert proxy.http.post(about("x", "/expect"), data={"languages": "klingon"}).status_code == 400
    with ExitStack() as calls:
        for stream in streams:
            cluster.replicas[0].http.post(about(stream, "/expect"), data={"caller": stream}).raise_for_status()
            connection = calls.enter_context(socket.create_connection(("127.0.0.1", proxy.audiosocket_port)))
            connection.sendall(b"".join(wire.audiosocket(stream, b"")))
            wait_until_shown(proxy, stream)
        assert [local_streams(replica) for replica in cluster.replicas] == [1, 1, 1]
        for stream in streams:
            wait_until_shown(cluster.replicas[1], stream)
            assert cluster.replicas[1].http.get(about(stream)).json()["start"]["metadata"] == {"caller": stream}


def test_a_full_replica_passes_calls_on_and_still_waits_for_their_decisions(cluster):
    full = cluster.replicas[0]
    with ExitStack() as calls:
        for _ in range(MAX_STREAMS):
            calls.enter_context(calling(full, new_id()))
        for _ in range(3):  # HAProxy has given it none, so it would be the first choice.
            calls.enter_context(calling(cluster.proxy, new_id()))
        assert full.http.post(about("later", "/expect")).status_code == 204
        assert full.http.get(about("later", "/decision?wait=0.01")).status_code == 404
        with pytest.raises(httpx.ReadTimeout):
            full.http.get(about("later", "/decision?wait=100&format=text"), timeout=0.2)


def test_any_replica_stops_waiting_for_a_call_that_one_has_refused(cluster):
    full, other, _ = cluster.replicas
    with ExitStack() as calls:
        for _ in range(MAX_STREAMS):
            calls.enter_context(calling(full, new_id()))
        assert full.http.post("/v1/rtp", json={"stream": "refused"}).status_code == 503
    for replica in (full, other):
        assert replica.http.get(about("refused", "/decision?wait=300&format=text")).text == "operator"


def test_a_call_that_comes_back_on_another_replica_does_not_inherit_its_old_decision(cluster, phrase):
    here, there, yonder = cluster.replicas
    with calling(here, "again") as caller:
        caller.say(phrase["fr"])
        caller.hang_up()
    wait_for(lambda: yonder.http.get(about("again")).json().get("end"), "the end")
    there.http.post(about("again", "/expect")).raise_for_status()
    assert yonder.http.get(about("again", "/decision")).status_code == 404
    with calling(there, "again") as caller:
        caller.say(phrase["it"])
        for replica in cluster.replicas:
            assert replica.http.get(about("again", "/decision?wait=100&format=text")).text == "it"


def test_other_programs_can_use_the_subjects_and_the_bucket(cluster, phrase):
    def call():
        with calling(cluster.proxy, "call.42") as caller:
            return caller.say(phrase["en"]), caller.hang_up()

    async def overhear():
        async with await nats.connect(cluster.nats.url) as client:
            decisions = await client.subscribe("earmark.events.decision.call=2E42.*")
            records = await (await client.jetstream().key_value("earmark-streams")).watch("call=2E42.*")
            decision, end = await asyncio.to_thread(call)
            assert json.loads((await decisions.next_msg(PATIENCE)).data) == decision
            async for record in records:
                lines = [json.loads(line) for line in record.value.splitlines()] if record else []
                if end in lines:
                    assert lines[0] == {"format": 1}
                    assert decision in lines
                    return

    asyncio.run(overhear())


def test_a_client_keeps_reading_one_replicas_counters(cluster):
    with calling(cluster.replicas[0], new_id()):
        assert len({local_streams(cluster.proxy) for _ in range(6)}) == 1


def test_no_log_shows_a_secret(cluster):
    with following(cluster.proxy):
        pass
    wait_for(lambda: "/v1/events" in cluster.proxy.log, "the request to be logged")
    for server in (cluster.proxy, *cluster.replicas):
        assert TOKEN not in server.log
        assert PASSWORD not in server.log
