"""Voice activity: tells speech from music, ringing and every other sound, hop by hop."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from earmark.card import GRAPH_FILE, Card
from earmark.features import mel
from earmark.runtime import load_graph
from earmark.units import FRAME_SAMPLES, Floats

BANDS = slice(2, 61)
"""Up to 3.8 kHz, so that a microphone is judged as a telephone is."""
PAST_FRAMES = 6
"""What the convolutions see before a hop."""
PAST_SAMPLES = (PAST_FRAMES - 1) * FRAME_SAMPLES + mel.WINDOW_SAMPLES

_RANGE = 6
"""Bands more than 60 dB below a frame's peak are raised, which hides codecs and resamplers."""


class Sound(IntEnum):
    """The model's classes. Music includes song, and speech includes whispers."""

    OTHER = 0
    SPEECH = 1
    MUSIC = 2
    RINGING = 3


class VadCard(Card, frozen=True):
    kind: Literal["vad"] = "vad"


@dataclass(slots=True)
class VadState:
    """What one stream carries from hop to hop."""

    samples: Floats
    hidden: Floats


class VadModel:
    def __init__(self, folder: Path) -> None:
        self.card = VadCard.read(folder)
        self._session = load_graph(folder / GRAPH_FILE)
        self._hidden_size = self._session.get_inputs()[1].shape[1]

    def new_state(self) -> VadState:
        return VadState(np.zeros(PAST_SAMPLES, np.float32), np.zeros(self._hidden_size, np.float32))

    def classify(self, samples: Floats, states: Sequence[VadState]) -> Floats:
        """Advance each stream's state over its row of whole hops. Returns `[streams, hops, Sound]` probabilities."""
        joined = np.concatenate([np.array([state.samples for state in states]), samples], axis=1)
        inputs = {"spectra": spectra(joined), "state": np.array([state.hidden for state in states])}
        probabilities, hidden = self._session.run(("sounds", "next_state"), inputs)
        for row, state in enumerate(states):
            state.samples, state.hidden = joined[row, -PAST_SAMPLES:].copy(), hidden[row]
        return probabilities


@cache
def load_vad(folder: Path) -> VadModel:
    """Every engine of a process shares it."""
    return VadModel(folder)


def spectra(samples: Floats) -> Floats:
    """The model's input for `[streams, samples]`, which begin with `PAST_SAMPLES` before the first hop."""
    bands = mel.log_mel(samples)[..., BANDS]
    return np.maximum(bands, bands.max(axis=2, keepdims=True) - _RANGE)
