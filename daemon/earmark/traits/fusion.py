"""Fuses the voice model's gender and age with the language model's, which come later and are better."""

from collections.abc import Mapping

import numpy as np

from earmark.common.units import Floats
from earmark.events import Result, Results
from earmark.models.calibration import result, softmax

_LANGUAGE_MODEL_SHARE = {"gender": 0.6, "age": 0.85}
"""Of the log-probabilities. The voice model has the rest: it knows more of gender than of age."""
_FADING = 0.9
"""Sliding windows overlap, so old ones fade and a missed change of speaker wears off."""
_LEAST = 1e-4
"""The rounding of published probabilities."""


class TraitFusion:
    """Positions are in hops of speech."""

    def __init__(self) -> None:
        self._start = 0
        self._weight = 0.0
        self._now: dict[str, Floats] = {}
        """The mean log-probabilities of this turn's windows."""
        self._finished: dict[str, Floats] = {}
        """The finished turns' probabilities, each times its length."""
        self._refined: tuple[Results, Mapping[str, Floats], Results] = ({}, {}, {})
        """The last call's arguments and answer, which most updates repeat."""

    def update(self, traits: Mapping[str, Floats], start: int, now: int) -> None:
        """A window over the whole turn replaces the shorter ones inside it."""
        self._weight = now - start + (_FADING * self._weight if start > self._start else 0)
        share = (now - start) / self._weight
        self._now = {name: (1 - share) * self._now.get(name, 0) + share * _log(p) for name, p in traits.items()}

    def restart(self, position: int) -> None:
        """Someone else talks from here on."""
        self._finished = self._until(position)
        self._start, self._weight, self._now = position, 0, {}

    def refine(self, results: Results) -> Results:
        """The voice model's results for the person talking now."""
        if self._refined[0] is not results or self._refined[1] is not self._now:
            self._refined = results, self._now, _pooled(results, self._now)
        return self._refined[2]

    def overall(self, results: Results, now: int) -> Results:
        """The voice model's results for the whole stream."""
        return _pooled(results, {name: _log(sums / sums.sum()) for name, sums in self._until(now).items()})

    def _until(self, end: int) -> dict[str, Floats]:
        length = max(1, end - self._start)
        sums = {name: self._finished.get(name, 0) + length * softmax(scores) for name, scores in self._now.items()}
        return self._finished | sums


def _pooled(results: Results, later: Mapping[str, Floats]) -> Results:
    def pool(early: Result, scores: Floats, share: float) -> Result:
        own = _log(np.array([*early.probs.values()]))
        return result([*early.probs], softmax(own + share * (scores - own)))

    return results | {
        name: pool(r, scores, _LANGUAGE_MODEL_SHARE[name]) for name, scores in later.items() if (r := results[name])
    }


def _log(probabilities: Floats) -> Floats:
    return np.log(probabilities + _LEAST)
