"""Takes a known sound's echo out of the last second of a line, and leaves whoever talks over it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.audio.stft import Spectra, istft, stft
from earmark.common.units import FRAME_SAMPLES, HOP_FRAMES, Floats

SLACK_SAMPLES = FRAME_SAMPLES
"""How far a match of fingerprints can be from the true delay."""

_TELEPHONE_BINS = slice(9, 103)
"""300 to 3400 Hz."""
_REVERBERATION = 0.7 ** np.arange(12)
"""What a frame's power leaves in the following ones."""
_ECHO_ONLY_QUANTILE, _OVER_SUBTRACTION = 0.25, 5
"""A talker only adds power, so a low quantile is the echo's. Its peaks lie about this far above."""
_LEFT_SHARE = 0.025
"""Of the echo's recent power. A hop with less left holds nobody."""
_TINY = 1e-12


class Cancelled(NamedTuple):
    samples: Floats
    is_echo: NDArray[np.bool_]
    """For each hop: whether the reference explains all of it."""
    gain: float
    """The echo's power as a share of the reference's."""


def cancel(heard: Floats, reference: Floats) -> Cancelled:
    """`reference` is aligned with `heard`, and has `SLACK_SAMPLES` more at each end."""
    incoming, played = stft(heard), stft(reference[_delay(heard, reference) :][: len(heard)])
    power, played_power = _power(incoming), _power(played)
    tails = np.pad(played_power, ((len(_REVERBERATION) - 1, 0), (0, 0)))
    lingering = np.lib.stride_tricks.sliding_window_view(tails, len(_REVERBERATION), axis=0) @ _REVERBERATION[::-1]

    # A hybrid's echo is linear, and is subtracted. What a codec or a room has changed is masked.
    residual = incoming - _response(incoming, played, power) * played
    leak = _share(_power(residual), lingering)
    left = residual * np.clip(1 - _OVER_SUBTRACTION * leak * lingering / (_power(residual) + _TINY), 0, 1)

    gains = _share(power, played_power)
    echo = _by_hop(gains * lingering)
    recent_echo = np.maximum(echo, np.append(0, echo[:-1]))
    is_echo = _by_hop(_power(left)) < _LEFT_SHARE * np.maximum(recent_echo, _by_hop(power))
    return Cancelled(istft(left), is_echo, float(np.median(gains[_TELEPHONE_BINS])))


def _delay(heard: Floats, reference: Floats) -> int:
    """By generalised cross-correlation with the phase transform."""
    size = 1 << len(reference).bit_length()
    cross = np.fft.rfft(reference, size) * np.fft.rfft(heard, size).conj()
    whitened = cross / (np.abs(cross) + np.abs(cross).mean() / 100 + _TINY)
    return int(np.abs(np.fft.irfft(whitened)[: 2 * SLACK_SAMPLES + 1]).argmax())


def _response(incoming: Spectra, played: Spectra, power: Floats) -> Spectra:
    """Each bin's least-squares gain, reweighted so that the frames in which someone else talks count little."""
    for _ in range(2):
        weights = 1 / (power + power.mean(axis=0) / 100 + _TINY)
        response = (weights * incoming * played.conj()).sum(axis=0) / ((weights * _power(played)).sum(axis=0) + _TINY)
        power = _power(incoming - response * played)
    return response


def _share(power: Floats, source: Floats) -> Floats:
    """For each bin: the part of `source` that is in `power`, judged where the source is strongest."""
    strongest = np.argpartition(source, -len(source) // 4, axis=0)[-len(source) // 4 :]
    ratios = np.take_along_axis(power / (source + _TINY), strongest, axis=0)
    return np.sort(ratios, axis=0)[int(_ECHO_ONLY_QUANTILE * len(ratios))]


def _power(spectra: Spectra) -> Floats:
    return spectra.real**2 + spectra.imag**2


def _by_hop(power: Floats) -> Floats:
    return power[:, _TELEPHONE_BINS].sum(axis=1).reshape(-1, HOP_FRAMES).sum(axis=1)
