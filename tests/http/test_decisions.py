"""How a decision reaches a router."""

import json
import re
import select
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import jsonschema
import pytest

from tests.support.daemon import Daemon, environment, listen, read_until, wait_for
from tests.support.needs import ROOT
from tests.telephony import wire
from tests.telephony.callers import calling, decision, new_id, open_rtp, outline, read_to_the_end, send_rtp, watching

AWKWARD = 'Sales & "Café" <1>'


@pytest.fixture(scope="module")
def ending(classifier):
    config = f"""languages = "en,fr"
    routes = [{{name = '{AWKWARD}', language = "fr"}}]
    calls.end_on_decision = true
    decision.deadline_seconds = 200"""
    with Daemon("--audiosocket", 0, config=config) as daemon:
        yield daemon


def test_a_wait_may_begin_before_the_call_and_the_answer_outlasts_it(routed, prompts):
    call = new_id()
    with ThreadPoolExecutor() as pool, watching(routed, call) as read:
        early = pool.submit(decision, routed, call)
        assert routed.http.get(f"/v1/streams/{call}/decision?wait=0.3").status_code == 404
        with calling(routed, "twilio", call, prompts["fr"]):
            published = read("decision")[-1]
        read()
        assert early.result() == published == decision(routed, call)
    text = routed.http.get(f"/v1/streams/{call}/decision?format=text")
    assert (text.text, text.headers["content-type"]) == ("queue-fr", "text/plain; charset=utf-8")


@pytest.mark.parametrize("way", ["new", "expect", "forget", "expect before the hang-up"])
def test_an_id_that_is_used_again_gets_its_new_callers_route(routed, prompts, way):
    call = new_id()
    with watching(routed, call) as read, calling(routed, "twilio", call, prompts["fr"]) as connection:
        assert decision(routed, call)["route"] == "queue-fr"
        if "hang-up" in way:
            routed.http.post(f"/v1/streams/{call}/expect").raise_for_status()
        connection.close()
        read()
    if way in ("expect", "forget"):
        routed.http.post(f"/v1/streams/{call}/{way}").raise_for_status()
    asking = f"/v1/streams/{call}/decision?new={way == 'new'}"
    assert routed.http.get(asking).status_code == 404
    with ThreadPoolExecutor() as pool:
        early = pool.submit(routed.http.get, f"{asking}&wait=100&format=text")
        with calling(routed, "twilio", call, prompts["it"]):
            assert early.result().text == "queue-it"


def test_an_expect_that_the_call_has_overtaken_does_no_harm(routed, prompts):
    with watching(routed, call := new_id()) as read:
        port = open_rtp(routed, call, end_on_decision=True)
        routed.http.post(f"/v1/streams/{call}/expect").raise_for_status()
        send_rtp(port, wire.rtp(prompts["fr"]))
        read()
    assert routed.http.get(f"/v1/streams/{call}/decision?format=text").text == "queue-fr"


def test_an_outbound_leg_counts_as_no_call_and_decisions_count_by_route(classifier, prompts):
    config = "languages = 'en,fr'\nroutes = [{name = 'french', language = 'fr'}]\ndecision.no_speech_seconds = 200"
    with Daemon(config=config) as daemon:
        for call in ("a", "a.outbound"):
            with calling(daemon, "rtp", call, prompts["fr"] if call == "a" else b""):
                wait_for(lambda: daemon.http.get("/v1/streams/a/decision").is_success, "the decision")
        decision(daemon, "a.outbound")
        listen(daemon, [], "rate=8000&encoding=alaw&default_route=its-own")
        counted = re.findall(r"(?m)^earmark_(?:calls|decisions)_total.*", daemon.http.get("/metrics").text)
    assert counted == [
        'earmark_decisions_total{language="fr",reason="confident",route="french"} 1.0',
        'earmark_decisions_total{language="none",reason="no-audio",route="default_route"} 1.0',
        'earmark_calls_total{source="rtp"} 1.0',
    ]


def test_as_text_there_is_always_a_route(routed):
    assert routed.http.get("/v1/streams/nobody/decision?format=text").text == "operator"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/v1/streams/a/decision?wait=-1", "", 400, "wait"),
        ("GET", "/v1/streams/a/decision?wait=nan", "", 400, "wait"),
        ("GET", "/v1/streams/a/decision?wait=301", "", 400, "300"),
        ("POST", "/v1/streams/a/forget", "", 404, "no open stream"),
        ("DELETE", "/v1/streams/a", "", 404, "no open call"),
        ("POST", "/v1/streams/a/expect", "languages=elvish", 400, "elvish"),
        ("POST", "/v1/streams/a/expect", '{"languages": ', 400, "JSON object"),
        ("POST", "/v1/streams/a/expect", "a" * 70_000, 413, "64 KiB"),
        ("POST", "/v1/rtp?codec=speex", "", 400, "L16/RATE"),
        ("POST", "/v1/rtp?port=80", "", 400, "1024 to 65535"),
        ("POST", "/v1/rtp", '{"stream": "a/b"}', 400, "without '/'"),
        ("POST", "/v1/twilio/route", "", 400, "does not name its call"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_told_why(routed, method, path, body, status, cause):
    response = routed.http.request(method, path, content=body)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_after_forget_a_quiet_call_has_a_new_deadline(hasty):
    call = new_id()
    with watching(hasty, call) as read, calling(hasty, "audiosocket", call) as connection:

        def keep_alive_until_decided():
            connection.sendall(wire.frame(0x03, b"1"))
            return hasty.http.get(f"/v1/streams/{call}/decision").is_success

        wait_for(keep_alive_until_decided, "the first decision")
        hasty.http.post(f"/v1/streams/{call}/forget").raise_for_status()
        wait_for(keep_alive_until_decided, "the second")
        assert outline(read("decision") + read("decision")) == ["no-audio", "forgotten", "no-audio"]


def test_the_dialplans_steps(ending, prompts):
    """Asterisk sends more audio than is needed, reads a hang-up frame and a clean close, and asks for the route."""
    call = new_id()
    with calling(ending, "audiosocket", call, prompts["fr"] * 3) as connection:
        assert read_to_the_end(connection).endswith(wire.frame(0x00))
    assert ending.http.get(f"/v1/streams/{call}/decision?format=text").text == AWKWARD


@pytest.mark.parametrize(
    ("protocol", "hangup_message"),
    [("chan_websocket", ["HANGUP"]), ("twilio", []), ("jambonz", ['{"type": "disconnect"}'])],
)
def test_a_websocket_is_closed_at_the_decision(ending, prompts, protocol, hangup_message):
    call = new_id()
    with calling(ending, protocol, call, prompts["fr"]) as connection:
        assert list(connection) == hangup_message
        assert connection.close_code == 1000
    assert ending.http.get(f"/v1/streams/{call}/decision").json()["language"] == "fr"


def test_an_rtp_port_is_closed_at_the_decision_unless_the_call_says_not(ending, prompts):
    closed, kept = new_id(), new_id()
    with watching(ending, closed) as read:
        port = open_rtp(ending, closed)
        send_rtp(open_rtp(ending, kept, end_on_decision=False), wire.rtp(prompts["en"]))
        decision(ending, kept)
        assert ending.http.post("/v1/rtp", json={"port": port}).status_code == 409
        send_rtp(port, wire.rtp(prompts["fr"]))
        read()
    wait_for(lambda: ending.http.post("/v1/rtp", json={"port": port}).is_success, "the port to be free")
    assert ending.http.delete(f"/v1/streams/{kept}").status_code == 204


def test_rtp_keeps_to_its_range_of_ports(classifier):
    with socket.socket(type=socket.SOCK_DGRAM) as occupant:
        occupant.bind(("127.0.0.1", 0))
        port = occupant.getsockname()[1]
        with Daemon(env={"EARMARK_CALLS__RTP_PORTS": f"{port},{port}"}) as daemon:
            assert "rtp_ports is in use" in daemon.http.post("/v1/rtp").json()["detail"]
            assert daemon.http.post("/v1/rtp", json={"port": port - 1}).status_code == 400
            occupant.close()
            assert open_rtp(daemon, new_id()) == port


def test_twilio_and_jambonz_are_answered_with_their_own_verbs(ending, prompts):
    call = new_id()
    with calling(ending, "twilio", call, prompts["fr"]) as connection:
        list(connection)
    for asked, route in ((call, AWKWARD), ("refused", "default")):
        twiml = ending.http.post("/v1/twilio/route", data={"CallSid": asked, "From": "+15550100"})
        assert ElementTree.fromstring(twiml.content).findtext("Enqueue") == route
        verbs = ending.http.post("/v1/jambonz/route", json={"call_sid": asked, "dial_call_duration": 2})
        assert verbs.json() == [{"verb": "enqueue", "name": route}]


@pytest.mark.parametrize("example", ["websocket_subscriber.py", "zeromq_subscriber.py"])
def test_the_example_subscribers(routed, prompts, example):
    address = routed.zeromq if "zeromq" in example else f"ws://127.0.0.1:{routed.port}"
    command = [sys.executable, ROOT / "examples" / example, address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment(no_proxy="*")) as subscriber:

        def receives_a_call():
            with calling(routed, "rtp", new_id()):
                return select.select([subscriber.stdout], [], [], 0.2)[0]

        try:
            wait_for(receives_a_call, "the subscription")
            with calling(routed, "jambonz", call := new_id(), prompts["it"]):
                assert next(line for line in subscriber.stdout if call in line) == f"{call} it queue-it\n"
        finally:
            subscriber.kill()


def test_real_events_fit_the_published_schema(routed, prompts):
    schema = routed.http.get("/v1/events/schema").json()
    jsonschema.Draft202012Validator.check_schema(schema)
    validator, call = jsonschema.Draft202012Validator(schema), new_id()
    with routed.connect(f"/v1/events?stream={call}") as subscriber:
        with calling(routed, "audiosocket", call, prompts["en"]):
            events = read_until(subscriber, "decision")
            routed.http.post(f"/v1/streams/{call}/forget")
        events += read_until(subscriber, "end")
    assert {event["type"] for event in events} == {"start", "update", "decision", "status", "turn", "end"}
    for event in events:
        validator.validate(event)
    assert not validator.is_valid(events[0] | {"type": "decision"})
    assert not validator.is_valid({key: value for key, value in events[0].items() if key != "seq"})


def test_openapi_describes_the_decision_and_the_calls_parameters(routed):
    paths = routed.http.get("/openapi.json").json()["paths"]
    answers = paths["/v1/streams/{stream}/decision"]["get"]["responses"]["200"]["content"]
    assert answers["application/json"]["schema"]["$ref"].endswith("/Decision")
    assert "text/plain" in answers
    assert '"422"' not in json.dumps(paths["/v1/streams/{stream}/decision"])
    assert '"priors"' in json.dumps(paths["/v1/rtp"]["post"]["requestBody"])
