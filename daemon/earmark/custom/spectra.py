"""Power spectra and mel bands at any sample rate, 100 frames a second."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.units import FRAMES_PER_SECOND, Floats

FRAME_MILLISECONDS = 32
LOWEST_HZ = 40
SILENT_POWER = 1e-12


def frame_samples(rate: int) -> int:
    return rate * FRAME_MILLISECONDS // 1000


def framed(samples: Floats, rate: int) -> Floats:
    """`[frames, samples]`. Each frame ends 10 ms after the one before, and silence precedes the first."""
    step, size = rate // FRAMES_PER_SECOND, frame_samples(rate)
    return sliding_window_view(np.concatenate([np.zeros(size - step, np.float32), samples]), size)[::step]


def power(frames: Floats) -> Floats:
    spectra = np.fft.rfft(frames * _taper(frames.shape[1]))
    return spectra.real**2 + spectra.imag**2


def mel_decibels(powers: Floats, rate: int, bands: int) -> Floats:
    return 10 * np.log10(powers @ mel_filters(rate, bands) + np.float32(SILENT_POWER))


@cache
def mel_filters(rate: int, bands: int) -> Floats:
    """`[bins, bands]`: triangles on HTK's mel scale that each sum to 1, widened where they would miss every bin."""
    hertz = np.fft.rfftfreq(frame_samples(rate), 1 / rate)[:, None]
    edges = np.geomspace(700 + LOWEST_HZ, 700 + rate / 2, bands + 2) - 700
    centres, widths = edges[1:-1], np.maximum(np.diff(edges), hertz[1])
    triangles = np.maximum(0, 1 - np.maximum((centres - hertz) / widths[:-1], (hertz - centres) / widths[1:]))
    return (triangles / triangles.sum(axis=0)).astype(np.float32)


@cache
def cosines(bands: int, count: int) -> Floats:
    """`[bands, count]`: the orthonormal DCT-II."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(count)))
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


@cache
def _taper(size: int) -> Floats:
    hann = np.hanning(size + 1)[:-1]
    return (hann / hann.sum()).astype(np.float32)
