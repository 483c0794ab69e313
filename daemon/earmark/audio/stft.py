"""The short-time Fourier transform and its inverse, with a frame centred on each 10 ms."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earmark.common.units import FRAME_SAMPLES, Floats

Spectra = NDArray[np.complexfloating]

_OVERLAPS = 3
WINDOW = np.hanning(_OVERLAPS * FRAME_SAMPLES + 1)[:-1].astype(np.float32)
_COVERAGE = np.square(WINDOW).reshape(_OVERLAPS, -1)


def stft(samples: Floats) -> Spectra:
    """`[frames, bins]`"""
    padded = np.pad(samples, (FRAME_SAMPLES, FRAME_SAMPLES + -len(samples) % FRAME_SAMPLES))
    return np.fft.rfft(sliding_window_view(padded, len(WINDOW))[::FRAME_SAMPLES] * WINDOW)


def istft(spectra: Spectra) -> Floats:
    parts = (np.fft.irfft(spectra) * WINDOW).reshape(len(spectra), _OVERLAPS, FRAME_SAMPLES)
    samples = _overlapped(parts) / _overlapped(np.broadcast_to(_COVERAGE, parts.shape))
    return samples.ravel().astype(np.float32)


def _overlapped(parts: Floats) -> Floats:
    added = parts[:, 1].copy()
    added[:-1] += parts[1:, 0]
    added[1:] += parts[:-1, 2]
    return added
