"""What calls ask of the engine: rates that come late or change, mislabelled audio, and forgetting."""

import numpy as np
import pytest

from earmark import Settings
from earmark.audio.pcm import decode
from earmark.audio.resample import resample
from earmark.engine.engine import Engine
from earmark.engine.input_buffer import InputBuffer
from earmark.engine.models import load_first_model
from earmark.engine.stream import StreamSpec
from earmark.traits.model import VoiceModel
from tests.telephony import wire


def hops(intake):
    return np.concatenate([hop.samples for hop in intake.take(intake.whole_hops)])


def test_the_first_audio_sets_the_rate(prompts):
    wide = resample(decode(prompts["fr"], "mulaw"), 8000, 16000)
    told, surprised = InputBuffer(16000), InputBuffer(8000)
    told.add(wide)
    surprised.add(wide, 16000)
    assert np.array_equal(hops(surprised), hops(told))


def test_a_change_of_rate_keeps_time_and_pitch():
    intake = InputBuffer(8000)
    for rate in (8000, 48000, 8000, 16000):
        intake.add(0.1 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate), rate)
    seconds = hops(intake).reshape(4, 16000)
    assert list(np.abs(np.fft.rfft(seconds)).argmax(axis=1)) == [440] * 4


def as_alaw(mulaw):
    levels = decode(bytes(range(256)), "alaw")
    nearest = np.abs(decode(bytes(range(256)), "mulaw")[:, None] - levels).argmin(axis=1)
    return mulaw.translate(bytes(nearest.tolist()))


@pytest.mark.parametrize(
    ("mislabel", "finding"),
    [(bytes, "μ-law or A-law"), (as_alaw, "μ-law or A-law"), (lambda mulaw: wire.pcm(mulaw, ">"), "other byte order")],
    ids=["mulaw", "alaw", "swapped"],
)
def test_mislabelled_audio_is_reported_and_names_no_language(classifier, prompts, mislabel, finding):
    for mulaw in prompts.values():
        events = list(classifier.stream_events([decode(mislabel(mulaw), "s16le")], rate=8000, languages=prompts))
        (status,) = (event for event in events if event.type == "status")
        assert status.code == "wrong-encoding"
        assert finding in status.message
        assert [event.language for event in events if event.type == "decision"] == [None]


@pytest.mark.parametrize("gain", [1, 4, 30])
def test_a_loud_or_clipped_caller_is_not_taken_for_mislabelled(prompts, gain):
    for mulaw in prompts.values():
        intake = InputBuffer(8000)
        intake.add(np.clip(gain * decode(mulaw, "mulaw"), -1, 1))
        assert {hop.wrong_encoding for hop in intake.take(intake.whole_hops)} == {None}


def test_looks_under_way_at_a_forget_decide_nothing(classifier, prompts):
    settings = Settings(languages=list(prompts))
    engine, whisper = Engine(VoiceModel(settings.voice_model), settings), load_first_model(settings)
    stream = engine.open(StreamSpec("call", 8000, "test"))
    stream.is_offline = False
    for language, then in (("en", stream.forget), ("fr", stream.close)):
        stream.feed(decode(prompts[language], "mulaw"))
        while engine.step():
            pass
        then()
    while look := engine.next_look():
        engine.finish(look, whisper.score(look.excerpt))
    assert [event.language for event in engine.take_events() if event.type == "decision"] == ["fr"]
