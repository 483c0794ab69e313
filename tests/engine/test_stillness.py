"""The models rest on a faint, steady line, and miss nothing for it."""

import numpy as np
import pytest

from earmark.events import Update
from earmark.units import HOP_SAMPLES, RATE
from earmark.voice.model import VoiceModel
from tests.support.sounds import synthetic_english, tone


def hiss(seconds, decibels):
    return np.random.default_rng(0).normal(0, 10 ** (decibels / 20), round(seconds * RATE)).astype(np.float32)


@pytest.mark.parametrize(("decibels", "heard"), [(-200, 19), (-55, 19), (-30, 100)])
def test_only_faint_hiss_goes_unheard_and_every_hop_has_its_update(classifier, monkeypatch, decibels, heard):
    sizes, hear = [], VoiceModel.hear
    monkeypatch.setattr(VoiceModel, "hear", lambda self, x, states: (sizes.append(x.size), hear(self, x, states))[1])
    events = list(classifier.stream_events([hiss(10, decibels)], rate=RATE))
    assert sum(sizes) == heard * HOP_SAMPLES
    assert sum(isinstance(event, Update) for event in events) == 100


@pytest.mark.parametrize("hum", [0, 0.006])
def test_faint_speech_after_a_long_rest_is_heard_as_it_is_at_once(classifier, hum):
    speech = synthetic_english(4)
    speech = speech * (10 ** (-55 / 20) / speech.std())

    def spoken(rest):
        line = hiss(rest + 4, -70) + hum * tone(50, rest + 4) / tone(50, 1).max()
        line[-len(speech) :] += speech
        return list(classifier.stream_events([line], rate=RATE))[-1].speech_seconds

    assert spoken(1) > 2
    assert spoken(20) == pytest.approx(spoken(1), abs=0.25)
