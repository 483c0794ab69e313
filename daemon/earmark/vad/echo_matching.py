"""Finds a reference, such as a prompt or the outbound leg, in what comes in.

Each alignment of the two has a cumulative-sum test (Page 1954) on how alike their spectra change. A line's delay is
steady, so the true alignment gains with every hop, whatever the echo's level and colour.
"""

import math

import numpy as np

from earmark.common.units import FRAME_SAMPLES, HOP_FRAMES, Floats
from earmark.features import mel

_BANDS = slice(8, 58)
"""300 to 3400 Hz, which every line carries."""
_SPAN_FRAMES = 3
"""More than a frame's window, so that the two spectra share no samples."""
PAST_SAMPLES = (_SPAN_FRAMES - 1) * FRAME_SAMPLES + mel.WINDOW_SAMPLES
FINGERPRINT_SIZE = (_BANDS.stop - _BANDS.start) // 2 + 1

_SILENT = -7.0
"""log10 of a band's power, at about −60 dBFS. Silence in a reference is no evidence for or against."""
_CHANCE = 0.15
"""Unrelated speech correlates by 0 ± 0.15 in a hop, an echo by 0.7, and one under an equal voice by 0.3."""
_DOUBT = 0.13
"""The score that makes a false match e times rarer."""
_MARGIN = 0.8
"""A match is given up once it has lost this much, which takes half a second."""


def fingerprints(samples: Floats) -> Floats:
    """For each frame after `PAST_SAMPLES`: the direction in which its spectrum moves, then 1 unless it is silent."""
    bands = mel.log_mel(samples[None])[0, :, _BANDS]
    bands = bands.reshape(len(bands), -1, 2).mean(axis=2)
    changes = np.tanh(bands[_SPAN_FRAMES:] - bands[:-_SPAN_FRAMES])
    changes -= changes.mean(axis=1, keepdims=True)  # All speech rises and falls in every band at once.
    directions = changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-6)
    sounds = bands[_SPAN_FRAMES:].max(axis=1, keepdims=True) > _SILENT
    return np.hstack([directions * sounds, sounds], dtype=np.float32)


class Alignments:
    """The scores of one stream against one reference. A place is the reference's frame at which the last hop began."""

    def __init__(self, frames: int) -> None:
        self._scores = np.zeros(frames - HOP_FRAMES + 1, np.float32)
        self._threshold = _DOUBT * math.log(frames)

    def move(self, frames: int) -> None:
        """Every alignment goes on by so many frames, or back if the reference has slid by more than a hop."""
        kept = max(0, len(self._scores) - abs(frames))
        moved = np.zeros_like(self._scores)
        moved[max(frames, 0) :][:kept] = self._scores[max(-frames, 0) :][:kept]
        self._scores = moved

    def match(self, hop: Floats, reference: Floats) -> int | None:
        """Take in a hop's fingerprints. Returns the place where it matches, if it does."""
        probes = hop[::2].copy()
        probes[:, -1] = -_CHANCE
        similarities = (probes / len(probes)) @ reference.T
        for number, row in enumerate(similarities):
            self._scores += row[2 * number :][: len(self._scores)]
        place = int(self._scores.argmax())
        # Scaled and not clipped, so that a neighbouring alignment never catches up with the best.
        self._scores *= min(1, (self._threshold + _MARGIN) / max(self._scores[place], self._threshold))
        np.maximum(self._scores, 0, out=self._scores)
        return place if self._scores[place] >= self._threshold else None
