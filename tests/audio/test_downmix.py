import numpy as np
import pytest

from earmark.audio.downmix import Downmix
from earmark.audio.pcm import PcmDecoder
from earmark.common.units import RATE
from tests.support.recordings import decoded, wav_bytes
from tests.support.sounds import cut_at_random, s16le, synthetic_english, tone

SETTLED = RATE // 100


def mixed(*channels):
    return Downmix()(np.stack(channels, axis=1))


def test_opposite_phase_is_heard_alike_live_and_in_a_file():
    speech = synthetic_english()
    stereo, decoder = np.stack([speech, -speech], axis=1), PcmDecoder("s16le", 2)
    live = np.concatenate([decoder.feed(piece) for piece in cut_at_random(s16le(stereo), seed=0)])
    np.testing.assert_allclose(live, speech, atol=1e-3)
    np.testing.assert_array_equal(live, decoded(wav_bytes(stereo)))


@pytest.mark.parametrize("seed", range(20))
def test_the_cuts_do_not_matter(seed):
    random = np.random.default_rng(seed)
    channels = random.integers(2, 10)
    stretches = [random.normal(0, 0.1, (5000, 2)) @ random.normal(size=(2, channels)) for _ in range(5)]
    frames, downmix = np.concatenate(stretches, dtype=np.float32), Downmix()
    pieces = [downmix(piece) for piece in cut_at_random(frames, seed)]
    np.testing.assert_array_equal(np.concatenate(pieces), Downmix()(frames))


def test_two_parties_are_averaged():
    left, right = tone(300, 1), tone(500, 1)
    np.testing.assert_array_equal(mixed(left, right), (left + right) / 2)


def test_the_sign_holds_when_the_other_channel_becomes_the_louder():
    sound, fade = tone(300, 3), np.linspace(0.7, 1.3, 3 * RATE, dtype=np.float32)
    np.testing.assert_allclose(mixed(sound * fade, -sound * (2 - fade))[SETTLED:], sound[SETTLED:], atol=1e-6)


def test_a_shared_offset_does_not_hide_opposite_phase():
    sound = tone(300, 1) / 10
    np.testing.assert_allclose(mixed(0.3 + sound, 0.3 - sound)[SETTLED:], sound[SETTLED:], atol=1e-6)


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e30])
def test_it_follows_a_change_of_wiring_after_a_wild_sample(wild):
    sound = tone(300, 3)
    right = np.concatenate([sound[:RATE], -sound[RATE:]])
    right[100] = wild
    np.testing.assert_array_equal(mixed(sound, right)[-RATE:], sound[-RATE:])
