"""Kaldi's 80-bin log mel filterbank, which WeSpeaker's and 3D-Speaker's models take."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.units import FRAME_SAMPLES, RATE, Floats

Window: TypeAlias = Literal["povey", "hamming"]

BINS = 80

_WINDOW_SAMPLES, _FFT_SIZE = 400, 512
_LOWEST_HZ = 20
_PRE_EMPHASIS = 0.97
_WINDOWS = {"povey": np.hanning(_WINDOW_SAMPLES) ** 0.85, "hamming": np.hamming(_WINDOW_SAMPLES)}


def _triangles() -> Floats:
    edges = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(RATE / 2 / 700), BINS + 2)
    mels = np.log1p(np.fft.rfftfreq(_FFT_SIZE, 1 / RATE) / 700)[:, None]
    return np.maximum(0, 1 - np.abs(mels - edges[1:-1]) / (edges[1] - edges[0]))


_TRIANGLES = _triangles()


def filterbank(samples: Floats, window: Window) -> Floats:
    """`[frames, BINS]`, of samples in -1..1. Kaldi counts in 16-bit steps."""
    frames = sliding_window_view(samples * 32768.0, _WINDOW_SAMPLES)[::FRAME_SAMPLES]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - _PRE_EMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * _WINDOWS[window], _FFT_SIZE)) ** 2
    return np.log(np.maximum(power @ _TRIANGLES, np.finfo(np.float32).eps)).astype(np.float32)
