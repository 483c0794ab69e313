"""A hidden Markov model whose state is the language being spoken, and its forward filter.

Positions are in hops of speech.
"""

import math
from collections import deque

from pydantic import BaseModel, Field

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.language.candidates import Candidates

_REMEMBERED = 32
"""More beliefs than one window can overlap."""


class HmmParameters(BaseModel, frozen=True):
    """Part of a language model's card. The defaults are for models that were not fitted with them."""

    run_seconds: float = Field(100, gt=0)
    """The mean speech after which a speaker's language is drawn from the prior again."""
    turn_stay: float = Field(0.5, ge=0, le=1)
    """The probability that the next speaker's is not."""
    open_scale: float = Field(1, gt=0)
    """Tempers the scores without candidates, where the rare languages pass for their neighbours."""


class LanguageFilter:
    """Windows overlap, and evidence must count once. So each is joined to the last belief from before it began."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._beliefs = deque([(0, candidates.prior)], _REMEMBERED)

    def observe(self, start: int, end: int, scores: Floats, model: HmmParameters) -> Floats:
        """The posterior at the end of a window, given its log-likelihoods."""
        position, before = self._belief_at(start)
        predicted = self._transition(before, math.exp(-(end - position) / (model.run_seconds * HOPS_PER_SECOND)))
        scale = model.open_scale if self._candidates.is_open else 1
        self._beliefs.append((end, self._candidates.posterior(scale * scores, predicted)))
        return self._beliefs[-1][1]

    def restart(self, position: int, stay: float, known: Floats | None = None) -> None:
        """Another speaker begins there, whose language may be `known`. No later window may reach back past it."""
        belief = self._transition(self._belief_at(position)[1], stay) if known is None else known
        self._beliefs = deque([(position, belief)], _REMEMBERED)

    def _belief_at(self, position: int) -> tuple[int, Floats]:
        earlier = (belief for belief in reversed(self._beliefs) if belief[0] <= position)
        return next(earlier, (position, self._candidates.prior))

    def _transition(self, belief: Floats, stay: float) -> Floats:
        return stay * belief + (1 - stay) * self._candidates.prior
