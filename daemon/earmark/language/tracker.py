"""Decides when a stream needs a look, and joins its looks into one rolling answer.

Positions and lengths are in hops of speech.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.events import Result
from earmark.language.candidates import Candidates, are_close
from earmark.units import HOPS_PER_SECOND, Floats

_SHORTEST_LOOK = 3
_FIRST_LOOK = 10
_GLANCE, _SLIDING_LOOK = 24, 30
_LONGEST_LOOK = 60
_GLANCES_AFTER = 50
"""Until then, gender and age still gain from whole looks."""
_EAGER_WAIT, _UNSURE_WAIT, _SETTLED_WAIT = 5, 10, 20
_SETTLED_WAIT_SHARE = 1 / 6
"""Of the run so far: the longer someone has kept to a language, the less likely a change is."""
_MEMORY = 150
_SURE = 0.95

_WAVER_BELOW, _DOUBT_BELOW, _CHANGE_BELOW = 0.75, 0.25, 0.05
"""How much a look's probabilities may overlap the run's."""
_RIVAL_NEEDS = 0.9
_RIVAL_SHARE = 0.3
_CARRY_OVER = 0.5
"""How much the next speaker is expected to keep to the language."""
_MIXED_FOR = 300


class Window(NamedTuple):
    """It ends now."""

    start: int
    is_glance: bool = False


@dataclass(frozen=True, slots=True)
class LanguageChange:
    position: int
    finished: str | None
    """The language until then; None if it was never looked at."""


@dataclass(slots=True)
class _Run:
    """Speech that is taken to be one speaker's, in one language."""

    start: int
    prior: Floats
    logits: Floats | None = None
    """The mean of its looks."""
    belief: Floats | None = None
    heard: int = 0
    """The length that `logits` stands for."""


class LanguageTracker:
    """Looks cover the whole run until it is sure, and then glances check it. A change takes two looks that agree."""

    def __init__(self, candidates: Candidates, refresh_seconds: float) -> None:
        self._candidates = candidates
        self._longest_wait = refresh_seconds * HOPS_PER_SECOND
        self._run = _Run(0, candidates.prior)
        self._rival: _Run | None = None
        self._looked_at = 0
        self._is_wavering = False
        """The last window was the first to sound a little unlike the run."""
        self._changed_at: int | None = None
        self._finished = np.zeros_like(candidates.prior)
        """The finished runs' beliefs, each times its length."""
        self.result: Result | None = None
        self.mixed = False

    @property
    def language(self) -> str | None:
        belief = self._run.belief
        return None if belief is None else self._candidates.labels[belief.argmax()]

    @property
    def heard_seconds(self) -> float:
        """The speech behind `result`."""
        return self._run.heard / HOPS_PER_SECOND

    def next_look(self, now: int, *, urgent: bool, awaited: bool) -> Window | None:
        """The look to take now, if one is worth its cost. `awaited` is by a decision."""
        length, unheard, belief = now - self._run.start, now - self._looked_at, self._run.belief
        is_sure = belief is not None and belief.max() >= _SURE and not (self._rival or awaited)
        # After long in one language, a rival's confirmation must rest on more new speech.
        if self._is_wavering and not (self._rival and length > _MEMORY):
            wait: float = _EAGER_WAIT
        elif is_sure or (length > _LONGEST_LOOK and belief is not None and not self._rival):
            wait = min(max(_SETTLED_WAIT, _SETTLED_WAIT_SHARE * length), self._longest_wait)
        else:
            wait = _EAGER_WAIT if length <= _SLIDING_LOOK else _UNSURE_WAIT
        if length < (_SHORTEST_LOOK if urgent else _FIRST_LOOK) or unheard < (1 if urgent else wait):
            return None
        if is_sure and self._run.heard >= _GLANCES_AFTER and not self._is_wavering:
            return Window(now - _GLANCE, is_glance=True)
        growing = length <= _LONGEST_LOOK and not is_sure and not self._rival
        return Window(max(self._run.start, now - (_LONGEST_LOOK if growing else _SLIDING_LOOK)))

    def saw(self, start: int, now: int, logits: Floats) -> LanguageChange | None:
        """Take in the look that `next_look` asked for."""
        run, change = self._run, None
        look = self._believe(_Run(start, self._candidates.prior), logits, now - start)
        is_unlike = run.belief is not None and start > run.start and self._overlap(look) < _WAVER_BELOW
        self._is_wavering = is_unlike and not self._is_wavering
        if run.logits is None or start == run.start:
            self._believe(run, logits, now - start)
        elif self._confirms_rival(look):
            assert self._rival
            change = self._begin(self._rival.start, look.prior)
            self._believe(self._run, logits, now - self._run.start)
            self._changed_at = now
        elif self._overlap(look) < _DOUBT_BELOW and (not self._rival or now - self._rival.start < _LONGEST_LOOK):
            # The change lies between the middles of this window and the last.
            look.start = self._rival.start if self._rival else (start + self._looked_at) // 2
            self._rival = look
        else:
            self._rival = None
            heard = now - run.start
            share = (heard - run.heard) / min(heard, _MEMORY)
            self._believe(run, run.logits + min(share, 0.5) * (logits - run.logits), heard)
        self._looked_at = now
        self._publish(now)
        return change

    def restart(self, position: int, *, keep_expecting: bool) -> LanguageChange:
        """Begin again from a position, as for a new speaker."""
        prior, belief = self._candidates.prior, self._run.belief if keep_expecting else None
        change = self._begin(position, prior if belief is None else prior + _CARRY_OVER * (belief - prior))
        self._looked_at, self._changed_at = change.position, None
        self._publish(position)
        return change

    def overall(self, now: int) -> Result | None:
        """For the whole stream: each run counts by its share of the speech."""
        total = self._finished + self._weighted_belief(now)
        return self._candidates.result(total / total.sum()) if total.any() else None

    def _believe(self, run: _Run, logits: Floats, heard: int) -> _Run:
        run.logits, run.heard, run.belief = logits, heard, self._candidates.posterior(logits, run.prior)
        return run

    def _overlap(self, look: _Run) -> float:
        assert look.belief is not None
        assert self._run.belief is not None
        assert self.language
        if are_close(self._candidates.labels[look.belief.argmax()], self.language):
            return 1
        return float(np.minimum(look.belief, self._run.belief).sum())

    def _confirms_rival(self, look: _Run) -> bool:
        if self._rival is None or self._rival.belief is None or look.belief is None:
            return False
        return look.belief[self._rival.belief.argmax()] >= _RIVAL_NEEDS and self._overlap(look) < _CHANGE_BELOW

    def _begin(self, position: int, prior: Floats) -> LanguageChange:
        change = LanguageChange(max(position, self._run.start), self.language)
        self._finished = self._finished + self._weighted_belief(change.position)
        self._run, self._rival, self._is_wavering = _Run(change.position, prior), None, False
        return change

    def _weighted_belief(self, end: int) -> Floats | float:
        return 0 if self._run.belief is None else self._run.belief * (end - self._run.start)

    def _publish(self, now: int) -> None:
        belief = self._run.belief
        if belief is not None and self._rival and self._rival.belief is not None:
            belief = belief + _RIVAL_SHARE * (self._rival.belief - belief)
        self.result = None if belief is None else self._candidates.result(belief)
        self.mixed = self._changed_at is not None and now - self._changed_at < _MIXED_FOR
