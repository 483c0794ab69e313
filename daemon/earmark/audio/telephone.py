"""A simulated telephone line, for training and for measuring."""

import numpy as np

from earmark.audio.pcm import decode, encode_mulaw
from earmark.audio.resample import resample
from earmark.units import RATE, Floats

TELEPHONE_RATE = 8000


def through_telephone(samples: Floats, band: tuple[float, float] = (300, 3400), order: int = 6) -> Floats:
    """Band-limit engine-rate audio and pass it through G.711 μ-law. The result is at 8 kHz."""
    narrow = resample(samples, RATE, TELEPHONE_RATE)
    size = 512 * (len(narrow) // 512 + 2)
    hertz = np.maximum(np.fft.rfftfreq(size, 1 / TELEPHONE_RATE), 1)
    butterworth = ((1 + (band[0] / hertz) ** (2 * order)) * (1 + (hertz / band[1]) ** (2 * order))) ** -0.5
    filtered = np.fft.irfft(np.fft.rfft(narrow, size) * butterworth.astype(np.float32))[: len(narrow)]
    return decode(encode_mulaw(filtered), "mulaw")
