"""What calls bring: rates that come late or change, mislabelled audio, pauses and a second leg."""

import numpy as np
import pytest

from earmark.audio.pcm import decode
from earmark.audio.resample import resample
from earmark.engine.input_buffer import InputBuffer
from tests.support.sounds import tone
from tests.telephony import wire


def hops(buffer):
    return np.concatenate([hop.samples for hop in buffer.take(buffer.whole_hops)])


def test_the_first_audio_sets_the_rate(prompts):
    wide = resample(decode(prompts["fr"], "mulaw"), 8000, 16000)
    told, surprised = InputBuffer(16000), InputBuffer(8000)
    told.add(wide)
    surprised.add(wide, 16000)
    assert np.array_equal(hops(surprised), hops(told))


def test_a_change_of_rate_keeps_time_and_pitch():
    buffer = InputBuffer(8000)
    for rate in (8000, 48000, 8000, 16000):
        buffer.add(0.1 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate), rate)
    seconds = hops(buffer).reshape(4, 16000)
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
        buffer = InputBuffer(8000)
        buffer.add(np.clip(gain * decode(mulaw, "mulaw"), -1, 1))
        assert {hop.wrong_encoding for hop in buffer.take(buffer.whole_hops)} == {None}


def test_a_pause_applies_to_what_comes_after_it_and_the_last_word_counts():
    buffer = InputBuffer(8000)
    for switches in ([], [True], [False, True], [True, False]):
        for is_paused in switches:
            buffer.pause(is_paused)
        buffer.add(np.zeros(800))
    assert [hop.is_paused for hop in buffer.take(10)] == [False, True, True, False]


def test_an_outbound_leg_that_begins_late_is_placed_early_and_none_is_kept_before_the_call():
    buffer = InputBuffer(16000)
    buffer.add_outbound(tone(1000, 1), 16000)
    buffer.add(np.zeros(16000))
    buffer.add_outbound(tone(440, 0.2), 16000)
    played = [hop.outbound for hop in buffer.take(10)]
    assert [len(samples) for samples in played] == [0] * 8 + [1600] * 2
    assert np.concatenate(played) == pytest.approx(tone(440, 0.2), abs=1e-3)
