"""The attendant's script, and how each protocol plays it."""

import base64
import json
from itertools import groupby, islice

import numpy as np
import pytest
from pydantic import ValidationError

from earmark.audio.pcm import decode
from earmark.events import UNSURE, Result, Status, Update
from earmark.routing.attendant_settings import AttendantSettings
from earmark.telephony.asterisk import Asterisk
from earmark.telephony.attendant import Attendant
from earmark.telephony.audiosocket import AudioSocket
from earmark.telephony.twilio import Twilio
from tests.telephony import wire

NAMES = "silence", "greeting", "again", "en", "es", "fr"
MENU = {code: {"key": key, "prompt": code} for key, code in enumerate(NAMES[3:], 1)}
DOUBT = Status(code=UNSURE, message="")


def attendant(candidates=("en", "es"), **settings):
    own = AttendantSettings(greeting="greeting", menu=MENU, wait_seconds=1, **settings)
    return Attendant(own, candidates, lambda path: np.full(790, NAMES.index(path.name), np.float32), 8000)


def heard(frames):
    names = (NAMES[0 if frame is None else int(frame[0])] for frame in frames)
    return [(name, len([*run])) for name, run in groupby(names)]


def update(speech, **probs):
    language = Result(top=max(probs, key=probs.get), probs=probs) if probs else None
    return Update(speech=speech, speech_seconds=1, level=-20, results={"language": language}, mixed=False)


def test_it_waits_for_doubt_asks_again_and_offers_the_likeliest_candidate_first_twice():
    frames = (own := attendant(again="again")).frames()
    assert heard(islice(frames, 500)) == [("greeting", 5), ("silence", 495)]
    own.notice(update(0, en=0.2, es=0.8))
    own.notice(DOUBT)
    menu = [("es", 5), ("silence", 15), ("en", 5), ("silence", 65)]
    assert heard(frames) == [("again", 5), ("silence", 50), *menu, *menu]


def test_it_lets_a_caller_finish_but_not_for_ever():
    frames, played = (own := attendant(candidates=())).frames(), []
    own.notice(DOUBT)
    for frame in islice(frames, 310):
        own.notice(update(0.9))
        played.append(frame)
    assert heard(played) == [("greeting", 5), ("silence", 300), ("en", 5)]


@pytest.mark.parametrize(
    "settings",
    [
        {"menu": {"en": {"key": 1, "prompt": "a"}, "es": {"key": "1", "prompt": "b"}}},
        {"menu": {"en": {"key": 12, "prompt": "a"}}},
        {"menu": {"elvish": {"key": 1, "prompt": "a"}}},
        {"transfer": "{route}@pbx"},
        {"transfer": "sip:{queue}@pbx"},
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(ValidationError):
        AttendantSettings(**settings)


def test_each_protocol_plays_a_frame_in_its_own_form():
    frame = np.linspace(-0.5, 0.5, 160, dtype=np.float32)
    socket, websocket, twilio = AudioSocket(), Asterisk({}), Twilio()
    [*websocket.receive(wire.media_start("a", "alaw"))]
    [signal for message in wire.twilio_start("CA1") for signal in twilio.receive(message)]
    media = json.loads(twilio.play(frame))
    assert (socket.play(frame)[:3], media["streamSid"]) == (b"\x10\x01\x40", "MZ1")
    played = {
        "s16le": socket.play(frame)[3:],
        "alaw": websocket.play(frame),
        "mulaw": base64.b64decode(media["media"]["payload"]),
    }
    assert all(np.allclose(decode(data, encoding), frame, atol=0.02) for encoding, data in played.items())
    assert [parser.play(None) for parser in (socket, websocket, twilio)] == [None] * 3


def test_each_step_is_announced():
    own, steps = attendant(again="again"), []
    own.on_step = steps.append
    own.notice(DOUBT)
    heard(own.frames())
    menu = "plays its menu: English, Spanish"
    assert steps == [f"the attendant {step}" for step in ("plays its greeting", "asks again", menu, menu)]
