"""Fuses the voice model's gender and age with the language model's, which come later and are better."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from earmark.common.units import Floats
from earmark.events import AGES, GENDERS, Result, Results
from earmark.models.calibration import result, softmax

_LANGUAGE_MODEL_SHARE = {"gender": 0.6, "age": 0.85}
"""Of the log-probabilities. The voice model has the rest: it knows more of gender than of age."""
_FADING = 0.9
"""Sliding windows overlap, so old ones fade and a missed change of speaker wears off."""
_LEAST = 1e-4
"""The rounding of published probabilities."""


class _Scored(NamedTuple):
    hops: float = 0
    means: Mapping[str, Floats] = {}
    """Of the windows' log-probabilities."""

    def joined(self, other: "_Scored") -> "_Scored":
        share = other.hops / ((hops := self.hops + other.hops) or 1)
        means = {name: (1 - share) * self.means.get(name, 0) + share * mean for name, mean in other.means.items()}
        return _Scored(hops, means or self.means)


class TraitFusion:
    """Positions are in hops of speech. A voice is any keys, under one of which its turns were finished."""

    def __init__(self) -> None:
        self._start, self._turn = 0, _Scored()
        self._finished: WeakKeyDictionary[Hashable, _Scored] = WeakKeyDictionary()
        self._refined: tuple[Results, _Scored | None, Results] = ({}, None, {})
        """The last call's arguments and answer, which most updates repeat."""

    def update(self, traits: Mapping[str, Floats], start: int, end: int) -> None:
        """A window over the whole turn replaces the shorter ones inside it."""
        earlier = self._turn._replace(hops=_FADING * self._turn.hops * (start > self._start))
        self._turn = earlier.joined(_Scored(end - start, {name: _log(p) for name, p in traits.items()}))

    def restart(self, position: int, finished: Sequence[Hashable]) -> None:
        """Someone else talks from here on. The turn until then is credited to the `finished` voice, if any."""
        for key in finished[:1]:
            self._finished[key] = self._finished.get(key, _Scored()).joined(self._turn)
        self._start, self._turn, self._refined = position, _Scored(), ({}, None, {})

    def refine(self, results: Results, voice: Sequence[Hashable], *, has_turn: bool) -> Results:
        """The voice model's results for a voice, with all that the language model has made of it."""
        turn = self._turn if has_turn else None
        if self._refined[0] is not results or self._refined[1] is not turn:
            scored = reduce(_Scored.joined, (self._finished.get(key, _Scored()) for key in voice), turn or _Scored())
            self._refined = results, turn, _allowing_for_children(_pooled(results, scored.means))
        return self._refined[2]


def mixture(parts: Sequence[tuple[float, Results]]) -> Results:
    """Of several voices' gender and age, by their shares."""
    mixed: Results = {"gender": None, "age": None}
    for name, labels in (("gender", GENDERS), ("age", AGES)):
        if rows := [share * _array(own) for share, results in parts if (own := results[name])]:
            mixed[name] = result(labels, np.sum(rows, axis=0))
    return mixed


def _pooled(results: Results, later: Mapping[str, Floats]) -> Results:
    def pool(early: Result, scores: Floats, share: float) -> Result:
        own = _log(_array(early))
        return result([*early.probs], softmax(own + share * (scores - own)))

    return results | {
        name: pool(r, scores, _LANGUAGE_MODEL_SHARE[name]) for name, scores in later.items() if (r := results[name])
    }


def _allowing_for_children(results: Results) -> Results:
    """Boys and girls sound alike, and like women to a model of adults."""
    if not ((gender := results["gender"]) and (age := results["age"])):
        return results
    child = age.probs[AGES[0]]
    return results | {"gender": result(GENDERS, (1 - child) * _array(gender) + child / len(GENDERS))}


def _array(answer: Result) -> Floats:
    return np.array([*answer.probs.values()])


def _log(probabilities: Floats) -> Floats:
    return np.log(probabilities + _LEAST)
