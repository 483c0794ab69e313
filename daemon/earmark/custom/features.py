"""What each family of model is shown of a window, which is a whole number of hops.

Trained models depend on every number here. To change one, add a kind.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from earmark.custom.spectra import SILENT_POWER, cosines, framed, mel_decibels, power
from earmark.features import pitch
from earmark.language.whisper import spectrogram
from earmark.units import HOP_FRAMES, HOPS_PER_SECOND, Floats

FeatureKind: TypeAlias = Literal["wave", "frames", "moments", "statistics", "mel", "pictures", "whisper"]

MFCC_BANDS, MFCCS, MEL_BANDS, PICTURE_BANDS = 48, 24, 64, 128
FRAME_RANGE_DB, WINDOW_RANGE_DB = 65, 80
"""Bands further below the peak are raised to this floor, which hides codecs and resamplers."""
PITCH_FRAMES = 5
MIDDLE_PITCH_HZ = 160
_ROLL_OFF, _BACKGROUND = 0.85, 0.3


def wave(samples: Floats, rate: int) -> Floats:
    """`[hops, samples]`"""
    return _levelled(samples).reshape(-1, rate // HOPS_PER_SECOND)


def frames(samples: Floats, rate: int, before: Floats | None = None) -> Floats:
    """MFCCs, their deltas, pitch and magnitude. Given the hop `before`, it continues a window."""
    before = np.zeros(rate // HOPS_PER_SECOND, np.float32) if before is None else before
    powers = power(framed(np.concatenate([before, samples]), rate)[HOP_FRAMES - 4 :])
    mfccs = _mfccs(powers, rate)
    deltas = (2 * (mfccs[4:] - mfccs[:-4]) + mfccs[3:-1] - mfccs[1:-3]) / 10
    return np.column_stack([mfccs[4:], deltas, _voicing(samples, rate), _decibels(powers[4:])])


def moments(samples: Floats, rate: int) -> Floats:
    """The means and deviations of `frames`, as one row."""
    return _moments(frames(_levelled(samples), rate))[None]


def statistics(samples: Floats, rate: int) -> Floats:
    """One row that sums up the MFCCs, the spectrum's shape, the zero crossings and the energy."""
    pieces = framed(_levelled(samples), rate)
    powers = power(pieces)
    energy = _decibels(powers)
    energy = np.maximum(energy, energy.max() - WINDOW_RANGE_DB)
    tracks = np.column_stack([_mfccs(powers, rate), *_shape(powers), np.diff(pieces > 0).mean(axis=1), energy])
    loud = tracks[energy >= np.quantile(energy, 0.75)].mean(axis=0)
    movement = np.abs(np.diff(tracks, axis=0)).mean(axis=0)
    return np.concatenate([_moments(tracks), loud, movement, np.quantile(energy, [0.1, 0.5, 0.9, 1])], dtype="f")[None]


def mel(samples: Floats, rate: int, bands: int = MEL_BANDS) -> Floats:
    """`[frames, bands]`, from 0 at the floor to 1 at the window's peak."""
    decibels = mel_decibels(power(framed(_levelled(samples), rate)), rate, bands)
    return np.maximum(1 + (decibels - decibels.max()) / WINDOW_RANGE_DB, 0)


def pictures(samples: Floats, rate: int) -> Floats:
    """`[2, bands, frames]`: a fine mel spectrogram, and what stands out from each band's steady background."""
    picture = mel(samples, rate, PICTURE_BANDS).T
    foreground = 2 * np.maximum(picture - np.quantile(picture, _BACKGROUND, axis=1, keepdims=True), 0)
    return np.array([picture, foreground], np.float32)


FEATURES: dict[FeatureKind, Callable[[Floats, int], Floats]] = {
    "wave": wave,
    "frames": frames,
    "moments": moments,
    "statistics": statistics,
    "mel": mel,
    "pictures": pictures,
    # Whisper knows one rate, so it hears a higher one slowed down, with nothing cut off.
    "whisper": lambda samples, _: spectrogram(samples),
}


def _levelled(samples: Floats) -> Floats:
    return samples / (samples.std() + np.float32(1e-9))


def _decibels(powers: Floats) -> Floats:
    return 10 * np.log10(powers.sum(axis=1) + np.float32(SILENT_POWER))


def _moments(tracks: Floats) -> Floats:
    return np.concatenate([tracks.mean(axis=0), tracks.std(axis=0)])


def _mfccs(powers: Floats, rate: int) -> Floats:
    decibels = mel_decibels(powers, rate, MFCC_BANDS)
    return np.maximum(decibels, decibels.max(axis=1, keepdims=True) - FRAME_RANGE_DB) @ cosines(MFCC_BANDS, MFCCS)


def _voicing(samples: Floats, rate: int) -> Floats:
    """Periodicity and octaves. The tracker counts in samples, so its range rises with the rate."""
    stretches = samples.reshape(-1, rate // HOPS_PER_SECOND * PITCH_FRAMES // HOP_FRAMES)
    hertz, periodicity = pitch.pitch(stretches[:, -pitch.WINDOW_SAMPLES :])
    octaves = np.log2(hertz / MIDDLE_PITCH_HZ) * periodicity**2
    return np.column_stack([periodicity, octaves]).repeat(PITCH_FRAMES, axis=0)


def _shape(powers: Floats) -> list[Floats]:
    """Each frame's centroid, bandwidth, roll-off, flatness and flux."""
    floored = powers + np.float32(SILENT_POWER)
    shares, place = floored / floored.sum(axis=1, keepdims=True), np.linspace(0, 1, powers.shape[1], dtype=np.float32)
    centroid, roots = shares @ place, np.sqrt(shares)
    return [
        centroid,
        np.sqrt(np.maximum(shares @ place**2 - centroid**2, 0)),
        (shares.cumsum(axis=1) < _ROLL_OFF).mean(axis=1),
        np.log(shares + np.float32(1e-9)).mean(axis=1),
        np.linalg.norm(np.diff(roots, axis=0, prepend=roots[:1]), axis=1),
    ]
