"""The streaming features, hop by hop, against librosa on the whole recording."""

import librosa
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from earmark.common.units import FRAME_SAMPLES, HOP_SAMPLES, RATE
from earmark.features import mel, pitch
from earmark.features.mfcc import DELTA_WIDTH, PITCH_FRAMES, Context, MfccExtractor, Recipe
from tests.support.sounds import RUSSIAN_WOMAN, SPANISH_MAN, synthetic_english, tone

RECIPE = Recipe()
EXTRACTOR = MfccExtractor(RECIPE)


def streamed(*recordings):
    """All of them in one batch."""
    context = Context(*(part.repeat(len(recordings), axis=0) for part in EXTRACTOR.silence()))
    hops = []
    for hop in np.split(np.array(recordings), len(recordings[0]) // HOP_SAMPLES, axis=1):
        features, context = EXTRACTOR(hop, context)
        hops.append(features)
    return np.concatenate(hops, axis=1)


@pytest.fixture(scope="module")
def speech():
    return synthetic_english()


@pytest.fixture(scope="module")
def reference_mfccs(speech):
    power = librosa.feature.melspectrogram(
        y=np.pad(speech, (mel.WINDOW_SAMPLES - FRAME_SAMPLES, 0)),
        sr=RATE,
        n_fft=mel.WINDOW_SAMPLES,
        hop_length=FRAME_SAMPLES,
        n_mels=mel.BANDS,
        center=False,
    )
    # librosa's floor hangs from the recording's peak, which a stream cannot know. Ours hangs from each frame's.
    decibels = np.array([librosa.power_to_db(frame, top_db=RECIPE.range_db) for frame in power.T])
    return librosa.feature.mfcc(S=decibels.T, n_mfcc=RECIPE.mfccs).T


def test_mfccs(speech, reference_mfccs):
    np.testing.assert_allclose(streamed(speech)[0, :, : RECIPE.mfccs], reference_mfccs, atol=0.02)


def test_deltas_are_the_centred_ones_delayed(speech, reference_mfccs):
    half = DELTA_WIDTH // 2
    centred = librosa.feature.delta(reference_mfccs, width=DELTA_WIDTH, axis=0)
    deltas = streamed(speech)[0, :, RECIPE.mfccs : 2 * RECIPE.mfccs]
    np.testing.assert_allclose(deltas[2 * half :], centred[half:-half], atol=0.02)


@pytest.mark.parametrize("voice", [RUSSIAN_WOMAN, SPANISH_MAN], ids=lambda voice: voice.gender)
def test_pitch_of_voiced_speech(voice):
    samples, step = voice.samples(), PITCH_FRAMES * FRAME_SAMPLES
    periodicity, octaves = streamed(samples)[0, ::PITCH_FRAMES, -2:].T
    reference = librosa.yin(
        samples[step - pitch.WINDOW_SAMPLES :],
        fmin=pitch.LOWEST_HZ,
        fmax=pitch.HIGHEST_HZ,
        sr=RATE,
        frame_length=pitch.WINDOW_SAMPLES,
        hop_length=step,
        center=False,
    )
    voiced = periodicity > 0.8
    semitones_off = 12 * (octaves[voiced] / periodicity[voiced] ** 2 - np.log2(reference[voiced] / 160))
    assert voiced.sum() > 10
    assert np.mean(np.abs(semitones_off) < 0.5) > 0.9


@pytest.mark.parametrize("hertz", [65, 110, 220, 440])
def test_pitch_is_the_fundamental_even_when_a_telephone_has_removed_it(hertz):
    harmonics = sum(tone(hertz * n, 0.1) / n for n in range(2, 8))
    found, periodicity = pitch.pitch(sliding_window_view(harmonics, pitch.WINDOW_SAMPLES)[::100])
    np.testing.assert_allclose(found, hertz, rtol=0.02)
    assert periodicity.min() > 0.9


@pytest.mark.parametrize("level", [0, 0.1])
def test_silence_and_noise_have_no_pitch(level):
    features = streamed(np.random.default_rng(0).normal(0, level, RATE).astype(np.float32))[0]
    assert np.isfinite(features).all()
    assert features[:, -2].max() < 0.3


def test_hops_in_a_batch_equal_each_whole_recording(speech):
    for recording, features in zip((speech, speech[::-1]), streamed(speech, speech[::-1]), strict=True):
        np.testing.assert_allclose(features, EXTRACTOR.whole(recording), atol=0.02)
