"""Every call gets one first decision, and a fault touches its own call alone."""

import json
import signal
import time
from contextlib import ExitStack, suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.daemon import PATIENCE, Daemon
from tests.telephony import wire
from tests.telephony.callers import (
    PROTOCOLS,
    WEBSOCKET_PROTOCOLS,
    calling,
    decision,
    dial_audiosocket,
    new_id,
    open_rtp,
    outline,
    read_to_the_end,
    watching,
)

SILENCE = b"\xff" * 8000
HANGUP = wire.frame(0x00)


def closing_frame(connection):
    try:
        while True:
            connection.recv(PATIENCE)
    except ConnectionClosed as closed:
        return closed.rcvd


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_call_that_hangs_up_at_once_is_decided(routed, protocol):
    call = new_id()
    with watching(routed, call) as read:
        with calling(routed, protocol, call):
            pass
        assert outline(read()) == ["no-audio"]
    assert decision(routed, call)["route"] == "operator"


def test_silent_and_mute_calls_are_decided_at_the_deadline_and_ended_when_idle(hasty):
    expected = {}
    with ExitStack() as stack:
        for protocol in PROTOCOLS:
            for audio, reason in ((SILENCE, "no-speech"), (b"", "no-audio")):
                call = new_id()
                expected[protocol, reason] = stack.enter_context(watching(hasty, call))
                stack.enter_context(calling(hasty, protocol, call, audio))
        for (protocol, reason), read in expected.items():
            assert outline(read()) == [reason, "stalled"], protocol


def test_a_peer_that_never_begins_is_dropped(routed):
    with watching(routed) as read, dial_audiosocket(routed) as connection:
        connection.sendall(b"\x01\x00")
        assert read_to_the_end(connection) == HANGUP
        while (status := read("status")[-1])["code"] != "stalled":
            pass
        assert "began no call" in status["message"]


def test_a_daemon_that_was_held_up_does_not_blame_its_callers(hasty):
    begun, beginning = new_id(), new_id()
    with (
        watching(hasty, begun) as read_begun,
        watching(hasty, beginning) as read_beginning,
        calling(hasty, "twilio", begun) as first,
        hasty.connect("/v1/twilio") as second,
    ):
        read_begun("start")
        hasty.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(5.5)
            for message in wire.twilio_start(beginning):
                second.send(message)
            first.send(wire.TWILIO_STOP)
            second.send(wire.TWILIO_STOP)
        finally:
            hasty.process.send_signal(signal.SIGCONT)
        assert [closing_frame(connection).code for connection in (first, second)] == [1000, 1000]
        assert outline(read_begun()) == outline(read_beginning()) == ["no-audio"]


def test_a_health_check_of_the_port_is_no_call(routed):
    before = len(routed.http.get("/v1/streams").json())
    with dial_audiosocket(routed) as connection:
        connection.shutdown(1)
        read_to_the_end(connection)
    assert len(routed.http.get("/v1/streams").json()) <= before


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (wire.frame(0x10, bytes(320))[:50], "truncated-frame"),
        (b"\x10\xff\xff" + bytes(500), "truncated-frame"),
        (wire.frame(0x77) * 500, "bad-message"),
        (wire.frame(0xFF, b"\x01"), "switch-error"),
    ],
    ids=["truncated", "oversized", "unknown", "error"],
)
def test_a_damaged_audiosocket_call_is_reported_once(routed, damage, code):
    call = new_id()
    with watching(routed, call) as read:
        with calling(routed, "audiosocket", call, SILENCE) as connection:
            connection.sendall(damage)
        assert outline(read()) == [code, "no-speech"]


@pytest.mark.parametrize("mebibytes", [1, 16])
def test_an_oversized_message_ends_its_call_alone(routed, prompts, mebibytes):
    call, bystander = new_id(), new_id()
    with watching(routed, call) as read, calling(routed, "jambonz", bystander, prompts["it"]):
        with calling(routed, "chan_websocket", call) as connection:
            read("start")
            with suppress(ConnectionClosed):  # It may close before all is sent.
                connection.send(bytes((mebibytes << 20) + 2))
            closing_frame(connection)
        assert outline(read()) == ["oversized-frame", "no-audio"]
        assert decision(routed, bystander)["route"] == "queue-it"


def test_a_call_with_no_format_is_told_why_and_decided_under_its_own_id(routed):
    call = new_id()
    with watching(routed, call) as read, routed.connect(f"/v1/freeswitch?stream={call}") as connection:
        connection.send(bytes(320))
        closed = closing_frame(connection)
        assert (closed.code, outline(read())) == (1008, ["bad-start", "no-audio"])
    assert "rate" in closed.reason


def test_a_bad_parameter_does_not_cost_the_call(routed, prompts):
    call = new_id()
    with watching(routed, call) as read, routed.connect("/v1/twilio") as connection:
        for message in wire.twilio_start(call, languages="klingon") + wire.twilio_media(prompts["fr"]):
            connection.send(message)
        _, status, decided = read("decision")
    assert (status["code"], decided["route"]) == ("bad-parameter", "queue-fr")
    assert "klingon" in status["message"]


@pytest.mark.parametrize("protocol", ["twilio", "rtp", "audiosocket", "listen"])
def test_a_misspelt_parameter_is_reported_and_does_not_cost_the_call(routed, protocol):
    call = new_id()
    with watching(routed, call) as read, ExitStack() as stack:
        if protocol == "twilio":
            connection = stack.enter_context(routed.connect("/v1/twilio"))
            for message in wire.twilio_start(call, langauges="fr"):
                connection.send(message)
        elif protocol == "rtp":
            open_rtp(routed, call, langauges="fr")
            stack.callback(routed.http.delete, f"/v1/streams/{call}")
        else:
            assert routed.http.post(f"/v1/streams/{call}/expect?langauges=fr").status_code == 204
            listen = f"/v1/listen?rate=8000&encoding=mulaw&stream={call}"
            stack.enter_context(routed.connect(listen) if protocol == "listen" else calling(routed, protocol, call))
        opened, status = read("status")
        assert routed.http.get(f"/v1/streams/{call}").json()["end"] is None
    assert (opened["metadata"]["langauges"], status["code"]) == ("fr", "bad-parameter")
    assert status["message"] == "langauges is not a call parameter; did you mean languages?"


def test_a_repeated_id_is_refused_and_the_first_call_goes_on(routed, prompts):
    call = new_id()
    with watching(routed, call) as read, calling(routed, "audiosocket", call) as first:
        read("start")
        with calling(routed, "audiosocket", call, prompts["en"]) as second:
            assert read_to_the_end(second) == HANGUP
        with calling(routed, "twilio", call) as third:
            assert "already open" in closing_frame(third).reason
        assert routed.http.post("/v1/rtp", params={"stream": call}).status_code == 409
        first.sendall(b"".join(wire.audiosocket(call, wire.pcm(prompts["fr"]))[1:]))
        events = read("decision")
    assert (outline(events[:-1]), events[-1]["route"]) == (["repeated-id"] * 3, "queue-fr")


def test_an_id_is_free_as_soon_as_its_call_has_hung_up(roomy, prompts):
    call = new_id()
    with watching(roomy, call) as read:
        for language in ("en", "fr"):
            with calling(roomy, "audiosocket", call, prompts[language]) as connection:
                connection.sendall(HANGUP)
                read_to_the_end(connection)
        assert [read()[1]["route"], read()[1]["route"]] == ["queue-en", "queue-fr"]


def test_mulaw_sent_as_pcm_is_reported_and_takes_the_default_route(routed, prompts):
    call = new_id()
    with watching(routed, call) as read:
        with dial_audiosocket(routed) as connection:
            connection.sendall(b"".join(wire.audiosocket(call, prompts["fr"])))
        _, status, decided, _ = read()
    assert (status["code"], decided["language"], decided["route"]) == ("wrong-encoding", None, "operator")
    assert "c(slin)" in status["message"]


def test_past_the_limit_calls_are_refused_at_once_and_a_stop_lets_the_others_go_on(classifier):
    config = "max_streams = 2\n[decision]\ndeadline_seconds = 200\n[calls]\nidle_seconds = 200"
    first, second, refused = new_id(), new_id(), new_id()
    with (
        Daemon("--audiosocket", 0, config=config) as daemon,
        watching(daemon) as read,
        calling(daemon, "audiosocket", first) as audiosocket,
    ):
        read("start")
        with daemon.connect("/v1/twilio") as two_legs:
            two_legs.send(wire.twilio_start(refused, ["inbound", "outbound"])[1])
            assert closing_frame(two_legs).code == 1013
        with calling(daemon, "jambonz", second) as jambonz:
            assert read("start")[-1]["stream"] == second
            with calling(daemon, "audiosocket", refused, SILENCE) as connection:
                assert read_to_the_end(connection) == HANGUP
            for protocol in WEBSOCKET_PROTOCOLS:
                with pytest.raises(InvalidStatus, match="503"), calling(daemon, protocol, refused):
                    pass
            assert daemon.http.post("/v1/rtp").status_code == 503
            asked = f"/v1/streams/{refused}/decision?wait=300"
            assert (daemon.http.get(asked).status_code, daemon.http.get(f"{asked}&format=text").text) == (
                503,
                "default",
            )

            assert daemon.stop() == 0
            assert outline(read() + read()) == ["no-audio"] * 2
            assert read_to_the_end(audiosocket).endswith(HANGUP)
            assert json.loads(jambonz.recv(PATIENCE)) == {"type": "disconnect"}
