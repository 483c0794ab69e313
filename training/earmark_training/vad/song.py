"""Makes speech sing, since there is little openly licensed song."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from earmark.audio.simulation import envelopes, synthesise
from earmark.common.units import FRAME_SAMPLES, FRAMES_PER_SECOND, RATE, Floats
from earmark.features import pitch

_SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14])


def sung(rng: Generator, samples: Floats) -> Floats:
    """Vowels are drawn out, and held on the notes of a scale."""
    magnitudes, (hertz, voicing) = envelopes(samples), _intonation(samples)
    power = np.square(magnitudes).sum(axis=1)
    is_vowel = (voicing > 0.5) & (power > 0.2 * power.mean())
    stretch = np.exp(uniform_filter1d(rng.normal(0, 2, len(power)), 25)) * np.exp(rng.uniform(0, 1.3))
    ends = np.cumsum(np.where(is_vowel, np.maximum(stretch, 1), 1))
    frames = np.searchsorted(ends, np.arange(int(ends[-1])))

    count, beat = len(frames), int(rng.integers(14, 40))
    degrees = np.abs(rng.integers(-2, 3, count).cumsum()) % len(_SCALE)
    notes = _SCALE[degrees].repeat(beat * rng.choice([1, 1, 2, 3], count))[:count].astype(float)
    vibrato = rng.choice([0, 0.15, 0.5]) * np.sin(
        2 * np.pi * rng.uniform(4.5, 7) * np.arange(count) / FRAMES_PER_SECOND
    )
    drift = uniform_filter1d(rng.normal(0, rng.uniform(0.2, 1.6), count), 12)
    semitones = uniform_filter1d(notes, int(rng.integers(3, 14))) + vibrato + drift
    keynote = np.median(hertz[is_vowel]) if is_vowel.any() else 160
    # Singers keep their level steadier than talkers, and studios compress what is left.
    evened = magnitudes * (power[:, None] / power.mean() + 0.02) ** -rng.uniform(0, 0.3)
    return _voiced(rng, evened[frames], keynote * rng.uniform(0.9, 1.4) * 2 ** (semitones / 12), voicing[frames])


def vocoded(rng: Generator, samples: Floats) -> Floats:
    """Speech with its own timing and pitch, so that the vocoder's timbre does not pass for song."""
    return _voiced(rng, envelopes(samples), *_intonation(samples))[: len(samples)]


def _intonation(samples: Floats) -> tuple[Floats, Floats]:
    margin = (pitch.WINDOW_SAMPLES - FRAME_SAMPLES) // 2
    padded = np.pad(samples, (margin, margin + -len(samples) % FRAME_SAMPLES))
    hertz, periodicity = pitch.pitch(
        np.lib.stride_tricks.sliding_window_view(padded, pitch.WINDOW_SAMPLES)[::FRAME_SAMPLES]
    )
    return hertz, uniform_filter1d((periodicity > 0.55).astype(np.float32), 3)


def _voiced(rng: Generator, magnitudes: Floats, hertz: Floats, voicing: Floats) -> Floats:
    places = np.arange(len(hertz) * FRAME_SAMPLES) / FRAME_SAMPLES
    contour, share = (np.interp(places, np.arange(len(hertz)), values) for values in (hertz, voicing))
    # The sum of equal harmonics up to the Nyquist frequency, in closed form.
    half_phase, harmonics = np.pi * (np.cumsum(contour) / RATE % 1) + 1e-6, RATE / 2 // contour
    pulses = (np.sin((2 * harmonics + 1) * half_phase) / np.sin(half_phase) - 1) / np.sqrt(2 * harmonics)
    share = share * (1 - rng.uniform(0, 0.3) ** 2)
    source = np.sqrt(share.clip(0)) * pulses + np.sqrt((1 - share).clip(0)) * rng.standard_normal(len(places))
    return synthesise(magnitudes, source.astype(np.float32))
