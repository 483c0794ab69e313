"""The models rest on a faint, steady line, and miss nothing for it."""

import numpy as np
import pytest

from earmark.common.units import HOP_SAMPLES, RATE
from earmark.events import Update
from earmark.vad.model import VadModel
from earmark.vad.stationarity import StationarityCheck
from tests.support.sounds import synthetic_english, tone


def hiss(seconds, decibels):
    return np.random.default_rng(0).normal(0, 10 ** (decibels / 20), round(seconds * RATE)).astype(np.float32)


@pytest.mark.parametrize(
    ("decibels", "wobble", "least", "most"), [(-200, 0, 1, 5), (-55, 0.1, 1, 20), (-30, 0.1, 100, 100)]
)
def test_a_stationary_line_skips_the_models_and_every_hop_has_its_update(
    classifier, monkeypatch, decibels, wobble, least, most
):
    sizes, classify = [], VadModel.classify
    monkeypatch.setattr(
        VadModel, "classify", lambda self, x, states: (sizes.append(x.size), classify(self, x, states))[1]
    )
    line = hiss(10, decibels) * np.tile([1 - wobble, 1 + wobble], 50).repeat(HOP_SAMPLES)
    events = list(classifier.stream_events([line], rate=RATE))
    assert least <= sum(sizes) / HOP_SAMPLES <= most
    assert sum(isinstance(event, Update) for event in events) == 100


@pytest.mark.parametrize(("voice", "noise", "hum"), [(-55, -70, 0), (-55, -70, 0.006), (-25, -25, 0)])
def test_speech_that_is_faint_or_buried_is_heard_as_if_the_models_never_rested(
    classifier, monkeypatch, voice, noise, hum
):
    speech = synthetic_english(4)
    line = hiss(14, noise) + hum * tone(50, 14) / tone(50, 1).max()
    line[-len(speech) :] += speech * (10 ** (voice / 20) / speech.std())

    def spoken():
        return list(classifier.stream_events([line], rate=RATE))[-1].speech_seconds

    resting = spoken()
    monkeypatch.setattr(StationarityCheck, "is_stationary", lambda *_: False)
    assert resting >= spoken() - 0.25 > 1.5
