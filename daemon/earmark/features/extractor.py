"""The recurrent model's input: MFCCs, their deltas and pitch, none of which looks ahead."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel

from earmark.features import mel, pitch
from earmark.units import FRAME_SAMPLES, HOP_SAMPLES, Floats

DELTA_WIDTH = 5
PITCH_FRAMES = 5
"""Pitch moves slowly and is costly, so one estimate serves this many frames."""

_OVERLAP = mel.WINDOW_SAMPLES - FRAME_SAMPLES
_PITCH_SAMPLES = PITCH_FRAMES * FRAME_SAMPLES
_MIDDLE_PITCH_HZ = 160


class Recipe(BaseModel, frozen=True, extra="forbid"):
    """The features that a model was trained on; part of its card."""

    mfccs: int = 48
    range_db: float = 65
    """Bands further below a frame's peak are raised to this floor, which hides codecs and resamplers."""
    pitch: bool = True

    @property
    def size(self) -> int:
        return 2 * self.mfccs + 2 * self.pitch


class Context(NamedTuple):
    """What the next samples' features need from the past, a row for each stream."""

    samples: Floats
    mfccs: Floats


class Extractor:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        cosines = np.cos(np.pi / mel.BANDS * np.outer(np.arange(mel.BANDS) + 0.5, np.arange(recipe.mfccs)))
        self._dct = (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)

    def silence(self) -> Context:
        """The context of one new stream."""
        log_mel = np.full((1, DELTA_WIDTH - 1, mel.BANDS), np.log10(mel.SILENT_POWER), np.float32)
        return Context(np.zeros((1, _OVERLAP), np.float32), self._mfccs(log_mel))

    def __call__(self, samples: Floats, context: Context) -> tuple[Floats, Context]:
        """Whole hops as `[streams, samples]` to `[streams, frames, size]`, and the context for the next."""
        overlapped = np.concatenate([context.samples, samples], axis=1)
        mfccs = self._mfccs(mel.log_mel(overlapped))
        history = np.concatenate([context.mfccs, mfccs], axis=1)
        slopes = (2 * (history[:, 4:] - history[:, :-4]) + history[:, 3:-1] - history[:, 1:-3]) / 10
        columns = [mfccs, slopes, _voicing(samples)] if self.recipe.pitch else [mfccs, slopes]
        following = Context(overlapped[:, -_OVERLAP:].copy(), history[:, 1 - DELTA_WIDTH :])
        return np.concatenate(columns, axis=2), following

    def whole(self, samples: Floats) -> Floats:
        """Features of one recording, less any last part of a hop."""
        return self(samples[None, : len(samples) // HOP_SAMPLES * HOP_SAMPLES], self.silence())[0][0]

    def _mfccs(self, log_mel: Floats) -> Floats:
        decibels = 10 * log_mel
        return np.maximum(decibels, decibels.max(axis=2, keepdims=True) - self.recipe.range_db) @ self._dct


def _voicing(samples: Floats) -> Floats:
    """Periodicity, and octaves from a middling voice in so far as there is a pitch at all."""
    windows = sliding_window_view(samples, pitch.WINDOW_SAMPLES, axis=1)
    hertz, periodicity = pitch.pitch(windows[:, _PITCH_SAMPLES - pitch.WINDOW_SAMPLES :: _PITCH_SAMPLES])
    octaves = np.log2(hertz / _MIDDLE_PITCH_HZ) * periodicity**2
    return np.stack([periodicity, octaves], axis=2).repeat(PITCH_FRAMES, axis=1)
