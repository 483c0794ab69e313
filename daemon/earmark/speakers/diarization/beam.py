"""The first pass: a beam search over who spoke each block. Each hypothesis has learnt the voices in its own way."""

import math

import numpy as np

from earmark.common.units import Floats
from earmark.speakers.diarization.model import DiarizationModel
from earmark.speakers.settings import MOST_VOICES

REVISED_BLOCKS = 64
"""About 20 s. Hypotheses seldom disagree about anything older."""
_WIDTH = 32
"""Twice as many gain next to nothing."""
_ALIKE_HOPS = 20
"""Hypotheses that give each voice about the same speech are joined, or their boundaries' trivia would fill the beam."""
_HASH = np.random.default_rng(0).integers(2**40, size=MOST_VOICES)


class Beam:
    """A state is a voice's column. Row 0 is the likeliest hypothesis that ends in the likeliest state."""

    def __init__(self, model: DiarizationModel, speakers: int | None) -> None:
        """Given the number of `speakers`, it expects them all and no more."""
        self._model, self._most = model, speakers or MOST_VOICES
        self._new_voice = 1 if speakers else model.card.parameters.new_voice
        self._scores: Floats = np.zeros(1)
        self._counts: Floats = np.zeros((1, 1), np.float32)
        self._sums: Floats = np.zeros((1, 1, len(model.between_voices)), np.float32)
        self._paths: np.ndarray = np.zeros((1, 0), np.int8)
        self.posterior: Floats = np.ones(1)
        """Of each state at the latest block."""

    @property
    def path(self) -> list[int]:
        """The states of the latest blocks."""
        return self._paths[0].tolist()

    def step(self, features: Floats, hops: int, pause: int, *, is_change: bool = False) -> None:
        priors = self._log_priors(1 - 1e-12 if is_change else float(self._model.switch(hops, pause)))
        joint = self._scores[:, None] + priors + self._model.log_likelihoods(features, hops, self._counts, self._sums)
        best = np.argsort(-joint, axis=None, kind="stable")[: min(3 * _WIDTH, np.isfinite(joint).sum())]
        rows, states = np.divmod(best, width := joint.shape[1])
        counts = self._counts[rows]
        counts[np.arange(len(rows)), states] += hops
        keys = np.ceil(counts / _ALIKE_HOPS).astype(np.int64) @ _HASH[:width] + states
        _, firsts, alike = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(alike, np.exp(joint.flat[best] - joint.flat[best[0]]) + 1e-300)
        self.posterior = np.bincount(states[firsts], weights, width) / float(weights.sum())
        order: np.ndarray = np.argsort(-weights, kind="stable")
        leader = int(np.argmax(states[firsts[order]] == self.posterior.argmax()))
        order[[0, leader]] = order[[leader, 0]]
        kept = firsts[order := order[:_WIDTH]]
        self._scores, self._counts, self._sums = np.log(weights[order]), counts[kept], self._sums[rows[kept]]
        self._sums[np.arange(len(kept)), states[kept]] += hops * features
        self._paths = np.column_stack([self._paths[rows[kept]], states[kept].astype(np.int8)])
        if self._paths.shape[1] > REVISED_BLOCKS:
            self._keep(self._paths[:, 0] == self._paths[0, 0])
            self._paths = self._paths[:, 1:]
        if width < self._most and self._counts.all(axis=1).any():
            self._counts, self._sums = (
                np.pad(self._counts, ((0, 0), (0, 1))),
                np.pad(self._sums, ((0, 0), (0, 1), (0, 0))),
            )

    def undo(self, features: Floats, hops: int) -> None:
        """Keep only the first hypothesis, and take its latest block back."""
        self._keep(slice(1))
        self._counts[0, self._paths[0, -1]] -= hops
        self._sums[0, self._paths[0, -1]] -= hops * features
        self._paths = self._paths[:, :-1]

    def free(self, state: int) -> None:
        """Keep only the first hypothesis, and forget one of its voices, which `path` does not name."""
        self._keep(slice(1))
        self._counts[0, state] = self._sums[0, state] = 0

    def _keep(self, rows: slice | np.ndarray) -> None:
        self._scores, self._paths = self._scores[rows], self._paths[rows]
        self._counts, self._sums = self._counts[rows], self._sums[rows]

    def _log_priors(self, switch: float) -> Floats:
        is_known, rows = self._counts > 0, np.arange(len(self._counts))
        others = np.maximum(is_known.sum(axis=1, keepdims=True) - 1, 1)
        priors = np.where(is_known, np.log(switch / others), -np.inf)
        rows_with_room = rows[~is_known.all(axis=1)]
        priors[rows_with_room, is_known.argmin(axis=1)[rows_with_room]] = math.log(switch * self._new_voice)
        if self._paths.size:
            priors[rows, self._paths[:, -1]] = math.log(1 - switch)
        return priors
