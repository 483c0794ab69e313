"""What a router can tell a call: its decision settings, `pause`, `resume`, `forget`, and the outbound leg."""

import json
from itertools import chain
from xml.etree import ElementTree

import pytest

from earmark.audio.pcm import encode_mulaw
from tests.support.calls import line, prompt, prompt_path
from tests.support.daemon import SECOND_OPINION, Daemon, listen, read_until, refusal, wait_for
from tests.telephony import wire
from tests.telephony.callers import PROTOCOLS, calling, decision, new_id, open_rtp, outline, send_rtp, watching

MULAW = "rate=8000&encoding=mulaw"
SECOND = b"\xff" * 8000


@pytest.fixture(scope="module")
def legs():
    """A loud echo of English, then French; and the English as it was played."""
    inbound = line(11, (0.35, prompt("en", decibels=-29)), (6.5, prompt("fr")))
    return encode_mulaw(inbound), encode_mulaw(line(11, (0.2, prompt("en"))))


def post(daemon, call, action, **parameters):
    return daemon.http.post(f"/v1/streams/{call}/{action}", data=parameters)


def until_heard(daemon, call, seconds):
    def has_heard():
        return (daemon.http.get(f"/v1/streams/{call}").json().get("update") or {}).get("time", 0) >= seconds

    wait_for(has_heard, f"{seconds} s of {call}")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_input_takes_a_decision_setting(routed, protocol):
    call = new_id()
    post(routed, call, "expect", no_speech_seconds=0.5, default_route="mute", note="kept").raise_for_status()
    with calling(routed, protocol, call, SECOND):
        decided = decision(routed, call)
    assert (decided["reason"], decided["route"]) == ("no-speech", "mute")
    metadata = routed.http.get(f"/v1/streams/{call}").json()["start"]["metadata"]
    assert "note" in metadata
    assert "no_speech_seconds" not in metadata


def test_listen_takes_what_was_expected_and_its_own_query_outranks_that(routed):
    call = new_id()
    post(routed, call, "expect", languages="de,fr", deadline_seconds=0.3, desk="north").raise_for_status()
    events = listen(routed, [SECOND], f"{MULAW}&stream={call}&deadline_seconds=0.6")
    assert (events[0]["candidates"], events[0]["metadata"]) == (["de", "fr"], {"desk": "north"})
    assert [event["time"] for event in events if event["type"] == "decision"] == [0.6]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("pause_seconds", "0", "greater than 0"),
        ("confidence", "high", "valid number"),
        ("paused", "x", "true or false"),
    ],
)
def test_a_bad_value_is_named(routed, name, value, cause):
    status, detail = refusal(routed, f"/v1/listen?{MULAW}&{name}={value}")
    assert (status, detail) == (400, post(routed, new_id(), "expect", **{name: value}).json()["detail"])
    assert detail.startswith(name)
    assert cause in detail


def test_a_call_cannot_name_files(routed):
    assert "only the daemon's settings" in post(routed, new_id(), "expect", prompts="/etc").json()["detail"]


def test_what_comes_while_paused_is_no_evidence_and_uses_up_no_wait(routed, prompts):
    call = new_id()
    with routed.connect(f"/v1/listen?{MULAW}&stream={call}&paused=true&no_speech_seconds=3") as socket:
        socket.send(prompts["en"])
        until_heard(routed, call, 4)
        assert post(routed, call, "resume").status_code == 204
        socket.send(prompts["fr"])
        until_heard(routed, call, 8)
        assert post(routed, call, "pause").status_code == 204
        for message in (prompts["it"] * 2, '{"type":"end"}'):
            socket.send(message)
        events = read_until(socket, "end")
    assert outline(events) == ["resumed", "confident", "paused"]
    assert [(round(s["start"]), round(s["end"]), s["language"]) for s in events[-1]["segments"]] == [(4, 8, "fr")]
    assert post(routed, call, "pause").status_code == 404


def test_a_paused_call_is_still_decided_at_its_hard_limit(routed):
    call = new_id()
    open_rtp(routed, call, paused=True, deadline_seconds=0.5)
    assert decision(routed, call)["reason"] == "no-audio"
    routed.http.delete(f"/v1/streams/{call}")


def test_a_short_answer_is_decided_though_the_audio_stops_with_it(routed, prompts):
    with routed.connect(f"/v1/listen?{MULAW}&pause_seconds=0.5") as socket:
        socket.send(prompts["fr"][:10_400])
        decided = read_until(socket, "decision")[-1]
    assert (decided["reason"], decided["language"]) == ("pause", "fr")


def test_forget_after_the_end_makes_the_router_wait_for_the_next_answer(routed, prompts):
    call = new_id()
    for language in ("en", "fr"):
        post(routed, call, "expect", end_on_decision=True).raise_for_status()
        with watching(routed, call) as read, calling(routed, "audiosocket", call, prompts[language]):
            read()
        assert decision(routed, call)["language"] == language
        assert post(routed, call, "forget").status_code == 204
        assert routed.http.get(f"/v1/streams/{call}/decision").status_code == 404
    assert post(routed, new_id(), "forget").status_code == 404


def test_twilios_outbound_track_is_the_reference(routed, legs):
    call, (inbound, outbound) = new_id(), legs
    media = zip(wire.twilio_media(inbound), wire.twilio_media(outbound, "outbound"), strict=True)
    with routed.connect("/v1/twilio") as socket:
        for message in chain(wire.twilio_start(call, ("inbound", "outbound")), *media):
            socket.send(message)
        assert decision(routed, call)["language"] == "fr"
        assert decision(routed, f"{call}.outbound")["language"] == "en"


def test_an_outbound_track_that_stops_is_not_waited_for(routed, prompts):
    call = new_id()
    start, outbound = wire.twilio_start(call, ("inbound", "outbound")), wire.twilio_media(SECOND, "outbound")
    with routed.connect("/v1/twilio") as socket:
        for message in chain(start, outbound, wire.twilio_media(prompts["fr"])):
            socket.send(message)
        assert decision(routed, call)["language"] == "fr"


@pytest.mark.parametrize("size", [640, 64_000])
def test_the_second_channel_is_the_reference(routed, legs, size):
    call = new_id()
    with routed.connect("/v1/freeswitch") as socket:
        socket.send(json.dumps({"uuid": call, "rate": 8000, "mix": "stereo"}))
        for piece in wire.pieces(wire.stereo(*map(wire.pcm, legs)), size):
            socket.send(piece)
        assert decision(routed, call)["language"] == "fr"


@pytest.mark.parametrize(
    ("inbound", "outbound"),
    [({}, {"late": 100}), ({"ptime": 100}, {"ptime": 100}), ({"ptime": 30}, {"ptime": 120, "lost": (1, 20)})],
    ids=["late", "long", "unequal-and-lossy"],
)
def test_a_second_rtp_port_is_the_reference(routed, legs, inbound, outbound):
    call = new_id()
    names = call, f"{call}.outbound"
    ports = [open_rtp(routed, name, deadline_seconds=200) for name in names]
    for packet, arrived, _, leg in wire.side_by_side(wire.timed(legs[0], **inbound), wire.timed(legs[1], **outbound)):
        send_rtp(ports[leg], [packet])
        for name in names:  # Two ports keep no order unless they keep time, from the first packet on.
            until_heard(routed, name, arrived - 0.7)
    decided = decision(routed, call)
    assert (decided["language"], decided["reason"]) == ("fr", "confident")  # After an echo, it would be `changed`.
    for name in names:
        routed.http.delete(f"/v1/streams/{name}")


def test_listen_ends_at_its_decision_though_the_audio_has_stopped(routed):
    with routed.connect(f"/v1/listen?{MULAW}&end_on_decision=true&pause_seconds=0.5") as socket:
        socket.send(encode_mulaw(prompt("fr")[:10_400]))
        events = [event for event in read_until(socket, "end") if event["type"] in ("decision", "status")]
    assert [(event.get("language"), event.get("reason")) for event in events] == [("fr", "pause")]


def test_an_expected_call_that_never_comes_has_its_own_default_route(routed):
    post(routed, call := new_id(), "expect", Default_Route="mute").raise_for_status()
    assert routed.http.get(f"/v1/streams/{call}/decision?format=text").text == "mute"


def test_a_paused_call_need_not_send_audio(classifier):
    with Daemon(config="calls.idle_seconds = 1") as daemon, watching(daemon, "quiet") as read:
        daemon.http.post("/v1/streams/quiet/expect", data={"paused": True, "deadline_seconds": 1.5}).raise_for_status()
        open_rtp(daemon, "quiet")
        kinds = [event.get("code", event["type"]) for event in read()]
    assert kinds.index("decision") < kinds.index("stalled")


def test_calls_go_on_without_a_second_opinion_that_cannot_be_loaded(classifier, legs, tmp_path):
    with Daemon(config=f"languages = 'en,fr'\nlanguage.second_opinion = '{tmp_path}'", env=SECOND_OPINION) as daemon:
        daemon.wait_for_log("no second opinion: language.second_opinion: ")
        assert next(e["language"] for e in listen(daemon, legs[:1], MULAW) if e["type"] == "decision") == "en"


def test_prompts_are_read_again_at_a_reload(classifier, legs):
    def route(daemon):
        return next(e["language"] for e in listen(daemon, legs[:1], MULAW) if e["type"] == "decision")

    with Daemon(config="languages = 'en,fr'") as daemon:
        assert route(daemon) == "en"
        assert "gone.wav: No such file" in daemon.reload("languages = 'en,fr'\ndecision.prompts = 'gone.wav'")
        daemon.reload(f"languages = 'en,fr'\ndecision.prompts = '{prompt_path('en')}'")
        assert route(daemon) == "fr"


def test_twilio_is_told_to_ask_again_while_its_stream_is_undecided(routed, prompts):
    post(routed, call := new_id(), "expect", no_speech_seconds=200, deadline_seconds=200).raise_for_status()
    with calling(routed, "twilio", call, SECOND) as socket:
        until_heard(routed, call, 0.9)
        twiml = routed.http.post("/v1/twilio/route?a=1&b=2", data={"CallSid": call}).text
        assert ElementTree.fromstring(twiml).findtext("Redirect") == "route?a=1&b=2"
        for message in wire.twilio_media(SECOND + prompts["fr"])[50:]:
            socket.send(message)
        assert decision(routed, call)["language"] == "fr"
        assert "<Enqueue>queue-fr" in routed.http.post("/v1/twilio/route", data={"CallSid": call}).text
