import numpy as np
import psutil
import pytest

from earmark.audio.resample import Resampler, resample
from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import RATE
from tests.support.sounds import cut_at_random, tone

RATES = [4000, 8000, 11025, 22050, 44100, 48000, 96000, 384000]
STEADY = slice(200, -200)


@pytest.mark.parametrize("rate", RATES)
def test_a_tone_keeps_its_pitch_level_and_timing(rate):
    converted = resample(tone(200, 0.5, rate), rate, RATE)
    assert len(converted) == pytest.approx(RATE / 2, abs=1)
    np.testing.assert_allclose(converted[STEADY], tone(200, 0.5)[: len(converted)][STEADY], atol=0.02)


def test_what_is_too_high_does_not_alias():
    assert resample(tone(11_000, 0.5, 48000), 48000, RATE)[STEADY].std() < 0.001


@pytest.mark.parametrize("rate", RATES)
def test_cuts_do_not_change_the_output_and_nothing_is_held_back(rate):
    noise = np.random.default_rng(rate).normal(0, 0.1, rate // 2).astype(np.float32)
    convert, heard, output = Resampler(rate, RATE), 0, []
    for piece in cut_at_random(noise, seed=rate):
        heard += len(piece)
        output.extend(convert(piece))
        assert len(output) >= heard * RATE // rate
    np.testing.assert_allclose(output, Resampler(rate, RATE)(noise), atol=1e-6)


@pytest.mark.parametrize(("hertz", "gain"), [(100, 0), (1000, 1), (6000, 0)])
def test_a_telephone_passes_only_its_band(hertz, gain):
    heard = through_telephone(tone(hertz, 1))
    assert len(heard) == TELEPHONE_RATE
    assert heard[STEADY].std() / tone(hertz, 1).std() == pytest.approx(gain, abs=0.02)


def test_a_resampler_starts_no_thread():
    before = {thread.id for thread in psutil.Process().threads()}
    resampler = Resampler(8000, 16000)
    resampler(np.zeros(800, np.float32))
    assert {thread.id for thread in psutil.Process().threads()} <= before
