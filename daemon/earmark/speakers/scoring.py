"""From the evidence of two stretches of speech to the odds that they are one voice.

Evidence is a vector of sums over time, so the evidence of any stretch is the sum of its parts'.
"""

from operator import mul
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from earmark.common.units import Floats

SECONDS = 0
NARROWBAND_SECONDS = 1
EMBEDDING = slice(2, None)

_HALF_RELIABLE_SECONDS = 1.5
"""Part of format 1: each card's `threshold` was fitted with it."""


class Embedding(NamedTuple):
    """Evidence made ready for comparing, with a row for each stretch."""

    direction: Floats
    reliability: Floats
    narrowband: Floats

    @classmethod
    def of(cls, evidence: Floats) -> "Embedding":
        evidence = np.asarray(evidence, np.float32)
        seconds, embedding = evidence[..., SECONDS], evidence[..., EMBEDDING]
        return cls(
            embedding / np.sqrt(np.vecdot(embedding, embedding) + 1e-12)[..., None],
            np.sqrt(seconds / (seconds + _HALF_RELIABLE_SECONDS)),
            evidence[..., NARROWBAND_SECONDS] / (seconds + 1e-6),
        )

    def rows(self, index: np.ndarray | tuple[slice, None]) -> "Embedding":
        return Embedding(self.direction[index], self.reliability[index], self.narrowband[index])

    def cosine(self, other: "Embedding") -> Floats:
        return np.vecdot(self.direction, other.direction)


class ScoreCalibration(BaseModel, frozen=True):
    """Calibrates a cosine: the threshold depends on how long the two stretches are, and on their lines."""

    slope: float
    threshold: tuple[float, float, float, float]
    """A factor for each of the `conditions`."""

    @staticmethod
    def conditions(one: Embedding, other: Embedding) -> tuple[Floats, Floats, Floats, Floats]:
        """All are 0 with no speech on one side, as the cosine is, which leaves no evidence either way."""
        reliability = one.reliability * other.reliability
        both = one.narrowband * other.narrowband
        mixed = one.narrowband + other.narrowband - 2 * both
        return reliability, reliability**2, reliability * both, reliability * mixed

    def same_voice(self, one: Embedding, other: Embedding) -> Floats:
        """The log-likelihood ratio of one voice against two. The arguments broadcast."""
        threshold = sum(map(mul, self.threshold, self.conditions(one, other)))
        return self.slope * (one.cosine(other) - threshold)
