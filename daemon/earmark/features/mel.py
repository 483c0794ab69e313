"""Mel power spectra in Whisper's layout, so that one transform serves both models."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.units import FRAME_SAMPLES, RATE, Floats

WINDOW_SAMPLES = 400
BANDS = 80
SILENT_POWER = 1e-10


def _slaney_filters() -> Floats:
    """Unit-area triangles, evenly spaced below 1 kHz (15 mel) and logarithmically above."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / log_step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(log_step * (mels - 15)))
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / RATE)[:, None]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return (np.maximum(triangles, 0) * 2 / (high - low)).astype(np.float32)


def _windowed_fourier_basis() -> Floats:
    hann = np.hanning(WINDOW_SAMPLES + 1)[:-1]
    basis = np.fft.rfft(np.diag(hann))
    return np.hstack([basis.real, basis.imag]).astype(np.float32)


# At this size one matrix product is as fast as an FFT, and takes the window in for free.
_FOURIER = _windowed_fourier_basis()
_FILTERS = np.vstack([_slaney_filters()] * 2)


def log_mel(samples: Floats) -> Floats:
    """`[streams, samples]` to `[streams, frames, BANDS]` of log10 power, without padding."""
    frames = sliding_window_view(samples, WINDOW_SAMPLES, axis=1)[:, ::FRAME_SAMPLES]
    spectra = np.ascontiguousarray(frames).reshape(-1, WINDOW_SAMPLES) @ _FOURIER
    power = np.square(spectra, out=spectra) @ _FILTERS
    return np.log10(np.maximum(power, SILENT_POWER)).reshape(len(samples), -1, BANDS)
