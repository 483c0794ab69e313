"""What each family of model is shown of a window, which is a whole number of hops.

Trained models depend on every number here. To change one, add a kind.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from earmark.common.units import FRAMES_PER_SECOND, HOP_FRAMES, HOPS_PER_SECOND, Floats
from earmark.features import mel as front_end
from earmark.features.mfcc import cepstra, deltas, voicing
from earmark.language.whisper.model import spectrogram

FeatureKind: TypeAlias = Literal["wave", "frames", "moments", "statistics", "mel", "pictures", "whisper"]

FRAME_MILLISECONDS, LOWEST_HZ, SILENT_POWER = 32, 40, 1e-12
MFCC_BANDS, MFCCS, MEL_BANDS, PICTURE_BANDS = 48, 24, 64, 128
FRAME_RANGE_DB, WINDOW_RANGE_DB = 65, 80
"""Bands further below the peak are raised to this floor, which hides codecs and resamplers."""
ROLL_OFF, BACKGROUND = 0.85, 0.3


def frame_samples(rate: int) -> int:
    return rate * FRAME_MILLISECONDS // 1000


def power(frames: Floats) -> Floats:
    hann = np.hanning(frames.shape[1] + 1)[:-1]
    return front_end.power_spectra(frames, (hann / hann.sum()).astype(np.float32))


def mel_filters(rate: int, bands: int) -> Floats:
    return front_end.htk_filters(rate, frame_samples(rate), bands, LOWEST_HZ)


def wave(samples: Floats, rate: int) -> Floats:
    """`[hops, samples]`"""
    return _levelled(samples).reshape(-1, rate // HOPS_PER_SECOND)


def frames(samples: Floats, rate: int, before: Floats | None = None) -> Floats:
    """MFCCs, their deltas, pitch and magnitude. Given the hop `before`, it continues a window."""
    before = np.zeros(rate // HOPS_PER_SECOND, np.float32) if before is None else before
    powers = power(_framed(np.concatenate([before, samples]), rate)[HOP_FRAMES - 4 :])
    mfccs = _mfccs(powers, rate)
    return np.column_stack(
        [mfccs[4:], deltas(mfccs), voicing(samples, rate // FRAMES_PER_SECOND), _decibels(powers[4:])]
    )


def moments(samples: Floats, rate: int) -> Floats:
    """The means and deviations of `frames`, as one row."""
    return _moments(frames(_levelled(samples), rate))[None]


def statistics(samples: Floats, rate: int) -> Floats:
    """One row that sums up the MFCCs, the spectrum's shape, the zero crossings and the energy."""
    pieces = _framed(_levelled(samples), rate)
    powers = power(pieces)
    energy = _decibels(powers)
    energy = np.maximum(energy, energy.max() - WINDOW_RANGE_DB)
    tracks = np.column_stack([_mfccs(powers, rate), *_shape(powers), np.diff(pieces > 0).mean(axis=1), energy])
    loud = tracks[energy >= np.quantile(energy, 0.75)].mean(axis=0)
    movement = np.abs(np.diff(tracks, axis=0)).mean(axis=0)
    return np.concatenate([_moments(tracks), loud, movement, np.quantile(energy, [0.1, 0.5, 0.9, 1])], dtype="f")[None]


def mel(samples: Floats, rate: int, bands: int = MEL_BANDS) -> Floats:
    """`[frames, bands]`, from 0 at the floor to 1 at the window's peak."""
    decibels = _mel_decibels(power(_framed(_levelled(samples), rate)), rate, bands)
    return np.maximum(1 + (decibels - decibels.max()) / WINDOW_RANGE_DB, 0)


def pictures(samples: Floats, rate: int) -> Floats:
    """`[2, bands, frames]`: a fine mel spectrogram, and what stands out from each band's steady background."""
    picture = mel(samples, rate, PICTURE_BANDS).T
    foreground = 2 * np.maximum(picture - np.quantile(picture, BACKGROUND, axis=1, keepdims=True), 0)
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
    return cepstra(_mel_decibels(powers, rate, MFCC_BANDS), MFCCS, FRAME_RANGE_DB)


def _mel_decibels(powers: Floats, rate: int, bands: int) -> Floats:
    return 10 * np.log10(powers @ mel_filters(rate, bands) + np.float32(SILENT_POWER))


def _framed(samples: Floats, rate: int) -> Floats:
    """Each frame ends 10 ms after the one before, and silence precedes the first."""
    step, size = rate // FRAMES_PER_SECOND, frame_samples(rate)
    return front_end.frames(np.concatenate([np.zeros(size - step, np.float32), samples]), size, step)


def _shape(powers: Floats) -> list[Floats]:
    """Each frame's centroid, bandwidth, roll-off, flatness and flux."""
    floored = powers + np.float32(SILENT_POWER)
    shares, place = floored / floored.sum(axis=1, keepdims=True), np.linspace(0, 1, powers.shape[1], dtype=np.float32)
    centroid, roots = shares @ place, np.sqrt(shares)
    return [
        centroid,
        np.sqrt(np.maximum(shares @ place**2 - centroid**2, 0)),
        (shares.cumsum(axis=1) < ROLL_OFF).mean(axis=1),
        np.log(shares + np.float32(1e-9)).mean(axis=1),
        np.linalg.norm(np.diff(roots, axis=0, prepend=roots[:1]), axis=1),
    ]
