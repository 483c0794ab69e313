"""Makes one recording sound as if it had been made elsewhere."""

from collections.abc import Collection, Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.random import Generator
from scipy.signal import ShortTimeFFT

from earmark.audio.resample import resample
from earmark.audio.simulation import TELEPHONE_RATE, through_telephone
from earmark.common.units import RATE, Floats
from earmark_training.sounds import coloured_noise, in_room

Effect: TypeAlias = Literal["gain", "shift", "noise", "pitch", "speed", "room", "telephone"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)

_STEP, _SLACK = 320, 128
_SPECTRA = ShortTimeFFT.from_window("hann", RATE, nperseg=512, noverlap=256)
_ENVELOPE_SAMPLES = 28
"""Of the cepstrum. It is less than the period of a high voice."""


def excerpt(rng: Generator, samples: Floats, length: int) -> Floats:
    """From a random place, wrapping round."""
    return samples.take(rng.integers(len(samples)) + np.arange(length), mode="wrap")


def at_level(samples: Floats, decibels: float) -> Floats:
    return samples * np.float32(10 ** (decibels / 20) / (samples.std() + 1e-9))


def augment(
    rng: Generator,
    samples: Floats,
    noises: Sequence[Floats],
    telephone_share: float = 0.5,
    harshness: float = 1,
    effects: Collection[Effect] = EFFECTS,
    rate: int = RATE,
) -> Floats:
    """A random room, background, level and line. The length and timing stay as they are.

    `harshness` scales how often there is a room or a background.
    """

    def chosen(effect: Effect, share: float) -> bool:
        return rng.random() < share and effect in effects

    own_level = 20 * np.log10(samples.std() + 1e-9)
    if chosen("room", 0.3 * harshness):
        samples = in_room(rng, samples)
    samples = at_level(samples, 0)
    if chosen("noise", 0.45 * harshness):
        noise = excerpt(rng, noises[int(rng.integers(len(noises)))], len(samples))
        samples = samples + at_level(noise, -rng.uniform(5, 30))
    if chosen("noise", 0.3 * harshness):
        samples = samples + at_level(coloured_noise(rng, len(samples)), -rng.uniform(10, 45))
    samples = at_level(samples, rng.uniform(-42, -14) if "gain" in effects else own_level).clip(-1, 1)
    if chosen("telephone", telephone_share):
        band = rng.uniform(100, 350), rng.uniform(3200, 3900)
        line = through_telephone(resample(samples, rate, RATE), band, order=int(rng.integers(3, 12)))
        samples = resample(line, TELEPHONE_RATE, rate)
    return samples * np.float32(10 ** (-rng.uniform(0, 30) / 20) if chosen("gain", 0.15) else 1)


def outdoors(rng: Generator, samples: Floats, effects: Collection[Effect]) -> Floats:
    """Another microphone in another place: outdoors, the steady background is often as loud as the sound."""
    if "room" in effects:
        samples = recoloured(rng, samples)
    if "noise" in effects and rng.random() < 0.7:
        background = recoloured(rng, coloured_noise(rng, len(samples)))
        samples = samples + at_level(background, rng.uniform(-15, 3)) * samples.std()
    return samples


def recoloured(rng: Generator, samples: Floats) -> Floats:
    spectrum = np.fft.rfft(samples)
    decibels = np.interp(np.linspace(0, 1, len(spectrum)), np.linspace(0, 1, 6) ** 2, rng.normal(0, 7, 6))
    return np.fft.irfft(spectrum * (10 ** (decibels / 20)).astype(np.float32), len(samples))


def retime(rng: Generator, samples: Floats, effects: Collection[Effect], rate: int) -> Floats:
    """A random speed, pitch and start. The length changes."""
    if "speed" in effects and rng.random() < 0.4:
        samples = resample(samples, 160 * int(rng.integers(93, 108)), RATE)
    if "pitch" in effects and rng.random() < 0.15:
        samples = _transposed(samples, int(rng.integers(94, 107)))
    if "shift" in effects:
        samples = np.pad(samples, rng.integers([rate // 4 if rng.random() < 0.7 else 1, rate // 8]))
    return samples


def acted(rng: Generator, samples: Floats) -> Floats:
    """The same person in another mood: at another pitch, and the brighter the higher, with the formants kept."""
    octaves = rng.uniform(-0.3, 0.7)
    plain, moved = (_SPECTRA.stft(one) for one in (samples, _transposed(samples, round(100 * 2**octaves))))
    frames = min(plain.shape[1], moved.shape[1])
    cepstra = np.fft.irfft(np.log((abs(plain[:, :frames]) + 1e-5) / (abs(moved[:, :frames]) + 1e-5)), axis=0)
    cepstra[_ENVELOPE_SAMPLES : 1 - _ENVELOPE_SAMPLES] = 0
    decibels = (4 * octaves + rng.normal()) * np.log2(1 + _SPECTRA.f[:, None] / 500)
    gains = np.exp(np.fft.rfft(cepstra, axis=0).real) * 10 ** (decibels / 20)
    return at_level(_SPECTRA.istft(moved[:, :frames] * gains)[: len(samples)].astype(np.float32), -26)


def _transposed(samples: Floats, percent: int) -> Floats:
    """Stretches the sound by overlapping grains, each placed where it continues the last, then plays it faster."""
    padded, taper = np.pad(samples, (_STEP + _SLACK, 5 * _STEP)), np.hanning(2 * _STEP + 1)[:-1]
    length = len(samples) * percent // 100
    stretched, start = np.zeros(length + 3 * _STEP, np.float32), _SLACK - _STEP
    for place in range(0, length + _STEP, _STEP):
        earliest = place * 100 // percent
        choices = padded[earliest : earliest + 2 * (_SLACK + _STEP)]
        start = earliest + int(np.correlate(choices, padded[start + _STEP : start + 2 * _STEP])[: 2 * _SLACK].argmax())
        stretched[place : place + 2 * _STEP] += padded[start : start + 2 * _STEP] * taper
    return resample(stretched[_STEP : _STEP + length], 160 * percent, RATE)
