from datetime import UTC, datetime

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosedOK

from earmark.audio.pcm import decode, encode_mulaw
from tests.support.daemon import PATIENCE, Daemon, listen, read_until, refusal, wait_for
from tests.support.events import answers, assert_same
from tests.support.sounds import RUSSIAN_WOMAN, SPANISH_MAN, cut_at_random, s16le

SILENT = "/v1/listen?rate=8000&encoding=s16le"


def test_a_burst_of_audio_cut_anywhere_loses_nothing_and_ends_as_in_the_library(daemon, classifier):
    data = encode_mulaw(SPANISH_MAN.samples(8000))
    events = listen(daemon, cut_at_random(data, seed=0), "rate=8000&encoding=mulaw&languages=ES,+english")
    *_, end = classifier.stream_events([decode(data, "mulaw")], rate=8000, languages="es,en")
    assert events[0]["candidates"] == ["es", "en"]
    assert [event["seq"] for event in events] == list(range(len(events)))
    assert {datetime.fromisoformat(event["at"]).tzinfo for event in events} == {UTC}
    assert answers(events[-1]) == ("es", "male")
    assert_same(events[-1:], [end])


@pytest.mark.parametrize(("encoding", "as_bytes"), [("s16le", s16le), ("f32le", np.ndarray.tobytes)])
def test_stereo_at_a_sound_cards_rate(daemon, encoding, as_bytes):
    data = as_bytes(RUSSIAN_WOMAN.samples(48000).repeat(2))
    end = listen(daemon, cut_at_random(data, seed=1), f"rate=48000&encoding={encoding}&channels=2")[-1]
    assert (*answers(end), end["time"]) == ("ru", "female", 4)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("encoding=mulaw", "rate"),
        ("rate=8000", "encoding"),
        ("rate=8&encoding=mulaw", "4000 to 384000"),
        ("rate=8000&encoding=mp3", "'mulaw'"),
        ("rate=8000&encoding=mulaw&channels=0", "channels"),
        ("rate=8000&encoding=mulaw&languages=spansh", "did you mean es"),
        ("rate=8000&encoding=mulaw&language=es", "language: no such key"),
        ("rate=8000&encoding=mulaw&stream=a/b", "stream id"),
    ],
)
def test_a_bad_parameter_is_named_before_the_upgrade(daemon, query, cause):
    status, detail = refusal(daemon, f"/v1/listen?{query}")
    assert status == 400
    assert cause in detail


def test_stray_text_is_reported_and_the_socket_closes_after_the_end(daemon):
    with daemon.connect(SILENT) as socket:
        socket.send("hello")
        assert read_until(socket, "status")[-1]["code"] == "bad-message"
        socket.send('{"type": "end"}')
        read_until(socket, "end")
        with pytest.raises(ConnectionClosedOK):
            socket.recv(PATIENCE)


def test_an_id_is_taken_until_its_sender_hangs_up(daemon):
    with daemon.connect(f"{SILENT}&stream=taken"):
        assert refusal(daemon, f"{SILENT}&stream=taken")[0] == 409
    wait_for(lambda: daemon.http.get("/v1/streams/taken").json()["end"], "the end")
    assert listen(daemon, [], "rate=8000&encoding=alaw&stream=taken")[0]["seq"] == 0


def test_a_full_daemon_refuses_and_a_sender_of_nothing_is_decided_by_the_clock(classifier):
    with Daemon(config="max_streams = 1\ndecision.deadline_seconds = 0.1") as daemon, daemon.connect(SILENT) as socket:
        status, detail = refusal(daemon, SILENT)
        assert status == 503
        assert "max_streams" in detail
        assert read_until(socket, "decision")[-1]["reason"] == "no-audio"


def test_a_sender_that_hangs_up_after_its_last_byte_is_analysed_to_the_end(daemon):
    with daemon.connect("/v1/listen?rate=8000&encoding=mulaw&stream=hasty") as socket:
        for _ in range(30):
            socket.send(b"\xff" * 8000)
    assert wait_for(lambda: daemon.http.get("/v1/streams/hasty").json()["end"], "the end")["time"] == 30


def test_a_list_may_be_a_repeated_parameter(daemon):
    """As HTTP libraries write one."""
    with daemon.connect("/v1/events?stream=repeats&types=start&types=end") as events:
        listen(daemon, [], "rate=8000&encoding=mulaw&stream=repeats&languages=en&languages=es")
        start, _ = read_until(events, "end")
    assert start["candidates"] == ["en", "es"]

    form = {"stream": "repeated-form", "languages": ["en", "es"], "priors": ["en:0.2", "es:0.7"]}
    daemon.http.post("/v1/rtp", data=form).raise_for_status()
    daemon.http.delete("/v1/streams/repeated-form")
    with daemon.connect("/v1/freeswitch?stream=repeated-url&rate=8k&languages=en&languages=es") as call:
        call.send(bytes(320))
    for stream in ("repeated-form", "repeated-url"):
        state = f"/v1/streams/{stream}"
        wait_for(lambda state=state: daemon.http.get(state).json().get("end"), "the end")
        assert daemon.http.get(state).json()["start"]["candidates"] == ["en", "es"]


def test_audio_sent_as_text_does_not_flood_the_subscribers(daemon):
    events = listen(daemon, ["AAAA"] * 50)
    assert [event["code"] for event in events if event["type"] == "status"] == ["bad-message"]
