"""Real speech over every protocol."""

import json
import subprocess
import wave
from concurrent.futures import ThreadPoolExecutor

import pytest

from earmark.audio.pcm import decode
from earmark.audio.resample import resample
from tests.support.daemon import EARMARK, PATIENCE, environment, read_until, wait_for
from tests.telephony import wire
from tests.telephony.callers import PROTOCOLS, calling, decision, dial_audiosocket, new_id, outline, watching


@pytest.fixture(scope="module")
def classified(prompts, routed_config, classifier, tmp_path_factory):
    """The first decision that `earmark classify` gives each prompt."""
    folder = tmp_path_factory.mktemp("prompts")
    (folder / "config.toml").write_text(routed_config)
    for language, mulaw in prompts.items():
        with wave.open(str(folder / f"{language}.wav"), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(wire.pcm(mulaw))
    command = [*EARMARK, "classify", ".", "--events"]
    output = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, check=True).stdout
    events = reversed([json.loads(line) for line in output.splitlines()])
    return {event["stream"].removesuffix(".wav"): event for event in events if event["type"] == "decision"}


def test_concurrent_calls_over_every_protocol_are_routed_as_classify_would(roomy, prompts, classified):
    def place(protocol, language):
        call = new_id()
        with roomy.connect(f"/v1/events?stream={call}") as subscriber:
            with calling(roomy, protocol, call, prompts[language]):
                events = read_until(subscriber, "update")
                while events[-1]["time"] < 4:
                    events += read_until(subscriber, "update")
            return [
                event for event in events + read_until(subscriber, "end") if event["type"] in ("decision", "status")
            ]

    calls = [(protocol, language) for protocol in PROTOCOLS for language in prompts]
    with ThreadPoolExecutor(len(calls)) as pool:
        heard = list(pool.map(place, *zip(*calls, strict=True)))

    for (protocol, language), events in zip(calls, heard, strict=True):
        assert len(events) == 1, (protocol, language, outline(events))
        decided, expected = events[0], classified[language]
        assert decided["route"] == f"queue-{language}", protocol
        for field in ("language", "reason", "route", "speech_seconds", "mixed"):
            assert decided[field] == expected[field], (protocol, language, field)
        assert decided["confidence"] == pytest.approx(expected["confidence"], abs=0.002), (protocol, language)


def test_wideband_audiosocket(routed, prompts):
    call, wide = new_id(), resample(decode(prompts["fr"], "mulaw"), 8000, 16000)
    with dial_audiosocket(routed) as connection:
        connection.sendall(b"".join(wire.audiosocket(call, (wide * 32000).astype("<i2").tobytes(), kind=0x12)))
    assert decision(routed, call)["route"] == "queue-fr"


@pytest.mark.parametrize("protocol", ["twilio", "jambonz"])
def test_two_legs_are_two_streams(routed, prompts, protocol):
    call = new_id()
    if protocol == "twilio":
        tracks = zip(wire.twilio_media(prompts["fr"]), wire.twilio_media(prompts["en"], "outbound"), strict=True)
        messages = wire.twilio_start(call, ["inbound", "outbound"]) + [message for pair in tracks for message in pair]
    else:
        both = wire.stereo(wire.pcm(prompts["fr"]), wire.pcm(prompts["en"]))
        messages = [json.dumps({"callSid": call, "mixType": "stereo"}), *wire.pieces(both, 640)]
    with routed.connect(f"/v1/{protocol}") as connection:
        for message in messages:
            connection.send(message)
        assert [decision(routed, leg)["route"] for leg in (call, f"{call}.outbound")] == ["queue-fr", "queue-en"]


def test_a_call_brings_its_own_metadata_and_candidates(routed, prompts):
    call = new_id()
    with watching(routed, call) as read, routed.connect("/v1/twilio") as connection:
        start = wire.twilio_start(call, languages="de,ja", caller="<Ana>", token="secret")
        for message in [*start, *wire.twilio_media(prompts["it"]), wire.TWILIO_STOP]:
            connection.send(message)
        opened, decided, _ = read()
    assert (opened["source"], opened["candidates"]) == ("twilio", ["de", "ja"])
    assert opened["metadata"] == {"streamSid": "MZ1", "accountSid": "AC1", "caller": "<Ana>"}
    assert (decided["language"], decided["route"]) == ("other", "operator")


def test_audiosocket_gets_its_details_and_priors_from_a_request_beforehand(routed, prompts):
    def believed(priors):
        call, form = new_id(), {"languages": "es,it", "priors": priors, "caller": "+34 600"}
        assert routed.http.post(f"/v1/streams/{call}/expect", data=form).status_code == 204
        with watching(routed, call) as read:
            with calling(routed, "audiosocket", call, prompts["es"][:9600]):
                pass
            opened, *_, ended = read()
        assert (opened["metadata"], opened["candidates"]) == ({"caller": "+34 600"}, ["es", "it"])
        return ended["results"]["language"]["probs"]["es"]

    assert believed("es:0.95") > believed("es:0.01,it:0.7")


def test_after_forget_the_next_speech_decides(routed, prompts):
    call = new_id()
    with watching(routed, call) as read, calling(routed, "audiosocket", call, prompts["en"]) as connection:
        assert read("decision")[-1]["route"] == "queue-en"
        wait_for(lambda: routed.http.get(f"/v1/streams/{call}").json()["update"]["time"] == 4, "the prompt's end")
        assert routed.http.post(f"/v1/streams/{call}/forget").status_code == 204
        assert routed.http.get(f"/v1/streams/{call}/decision").status_code == 404
        connection.sendall(b"".join(wire.audiosocket(call, wire.pcm(prompts["it"]))[1:]))
        assert decision(routed, call)["route"] == "queue-it"
        assert outline(read("decision")) == ["forgotten", "confident"]


@pytest.mark.parametrize("protocol", ["mod_audio_stream", "mod_audio_fork"])
def test_freeswitch_is_told_the_decision_and_stays_connected(routed, prompts, protocol):
    call = new_id()
    with calling(routed, protocol, call, prompts["ru"]) as connection:
        told = json.loads(connection.recv(PATIENCE))
        assert connection.ping().wait(PATIENCE)
        assert routed.http.get(f"/v1/streams/{call}").json()["end"] is None
    expected = decision(routed, call)
    assert told == (expected if protocol == "mod_audio_stream" else {"type": "json", "data": expected})


def test_rtp_that_came_before_the_hang_up_is_heard(roomy, prompts):
    with watching(roomy, call := new_id()) as read:
        with calling(roomy, "rtp", call, prompts["fr"]):
            pass
        events = read()
    assert (events[1]["route"], events[-1]["time"]) == ("queue-fr", 4)
