"""Joins a stream's scores into one rolling answer, and into runs of one speaker in one language.

Positions and lengths are in hops of speech.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from earmark.common.units import Floats
from earmark.events import Guess, Result
from earmark.language.candidates import ALL_LANGUAGES, Candidates, are_close
from earmark.language.hmm import HmmParameters, LanguageFilter
from earmark.language.model import Scores
from earmark.language.schedule import Window

SURE = 0.95
"""The posterior at which a run has its language, and another language ends it."""
_KNOWN = 0.8
"""A run that never got further has only a guess, which is not reported."""
LEAST_SPEECH_HOPS = 9
"""Less is one word. "Hello" and "OK" are said in every language, however English they sound."""
_MIXED_FOR = 300


class LanguageChange(NamedTuple):
    position: int
    finished: str | None
    """The language until then, if it is known."""


@dataclass(slots=True)
class _Run:
    start: int
    scored_until: int = 0
    belief: Floats | None = None
    is_inherited: bool = False
    """It began with the language of its voice's last turn."""
    sure_of: str | None = None
    agreed: int = 0
    """The middle of the last window that sounded like that."""
    disagreed: int | None = None
    """The middle of the first one since."""

    def update(self, window: Window, belief: Floats) -> None:
        """An unsure belief about the run's end counts only for that share of it."""
        if self.belief is None or window.start <= self.start or belief.max() >= SURE:
            self.belief = belief
        else:
            share = max(0, window.end - self.scored_until) / (window.end - self.start)
            self.belief = share * belief + (1 - share) * self.belief


class LanguageTracker:
    def __init__(self, candidates: Candidates) -> None:
        self._candidates, self._model = candidates, HmmParameters()
        self._caller, self._background = LanguageFilter(candidates), LanguageFilter(candidates)
        self._among_all = LanguageFilter(ALL_LANGUAGES)
        self._run = _Run(0)
        self._by_voice: WeakKeyDictionary[Hashable, tuple[Floats, Result]] = WeakKeyDictionary()
        self._changed_at: int | None = None
        self._finished = np.zeros_like(candidates.prior)
        """The finished runs' beliefs, each times its length."""
        self.result: Result | None = None
        self.guess: Guess | None = None
        """For the caller."""
        self.mixed = self.has_borrowed = False

    @property
    def language(self) -> str | None:
        """The run's, unless it is a guess."""
        run = self._run
        if run.belief is None or (run.scored_until - run.start < LEAST_SPEECH_HOPS and not run.is_inherited):
            return None
        return run.sure_of or (self._top(run.belief) if run.belief.max() >= _KNOWN else None)

    @property
    def is_sure(self) -> bool:
        """Of the run's language, which the last window bore out."""
        return bool(self.result and self.result.probs[self.result.top] >= SURE and self._run.disagreed is None)

    def update(
        self, window: Window, scores: Scores, phrases: Sequence[int], *, is_callers: bool = True
    ) -> LanguageChange | None:
        """Take in a window. A change is placed where one of the `phrases` starts, if one can be meant."""
        self._model, run, change = scores.hmm, self._run, None
        evidence = window.start, window.end, scores.languages, scores.hmm
        belief = (self._caller if is_callers else self._background).observe(*evidence)
        if is_callers:
            among_all = self._among_all.observe(*evidence)
            self.guess = Guess(language=ALL_LANGUAGES.labels[among_all.argmax()], probability=_rounded(among_all.max()))

        top, alone = self._top(belief), self._top(self._candidates.posterior(scores.languages, self._candidates.prior))
        if window.start <= run.start:  # It has heard the whole run again.
            run.sure_of = None
        if run.sure_of and not are_close(alone, run.sure_of) and run.disagreed is None:
            run.disagreed = window.middle
        if run.sure_of and not are_close(top, run.sure_of) and belief.max() >= SURE:
            change = self._begin(_place(run.agreed, run.disagreed or window.middle, phrases))
            run, self._changed_at = self._run, window.end if is_callers else self._changed_at
        if are_close(top, run.sure_of or top):
            run.update(window, belief)
            run.sure_of = top if belief.max() >= SURE else run.sure_of
        if are_close(alone, run.sure_of or alone):
            run.agreed, run.disagreed = window.middle, None

        run.scored_until, self.result = window.end, self._candidates.result(belief)
        self.mixed = self._changed_at is not None and window.end - self._changed_at < _MIXED_FOR
        return change

    def restart(
        self, position: int, finished: Sequence[Hashable], following: Sequence[Hashable], *, keep_expecting: bool
    ) -> LanguageChange:
        """Begin again from a position, as for a new speaker. A voice is any keys; one that returns has its language."""
        if not keep_expecting:
            self._by_voice.clear()
        if finished and self.language and self._run.belief is not None:
            self._by_voice[finished[0]] = self._run.belief, self._candidates.result(self._run.belief)
        change, known = self._begin(position), self._known(following)
        belief, self.result = known or (None, None)
        for states in (self._caller, self._background):
            states.restart(change.position, self._model.turn_stay * keep_expecting, belief)
        self._among_all.restart(change.position, self._model.turn_stay * keep_expecting)
        self._run.belief, self._run.is_inherited = belief, known is not None
        self.guess = self._changed_at = None
        self.mixed = False
        return change

    def note_borrowing(self, position: int) -> None:
        """Words of another language were found, too short for any window to show."""
        self._changed_at, self.mixed, self.has_borrowed = position, True, True

    def result_for(self, voice: Sequence[Hashable]) -> Result | None:
        """From its last turn."""
        return known[1] if (known := self._known(voice)) else None

    def _known(self, voice: Sequence[Hashable]) -> tuple[Floats, Result] | None:
        return next((self._by_voice[key] for key in voice if key in self._by_voice), None)

    def overall(self, now: int) -> Result | None:
        """For the whole stream: each run counts by its share of the speech."""
        total = self._finished + self._weighted_belief(now)
        return self._candidates.result(total / total.sum()) if total.any() else None

    def _begin(self, position: int) -> LanguageChange:
        change = LanguageChange(max(position, self._run.start), self.language)
        self._finished = self._finished + self._weighted_belief(change.position)
        self._run = _Run(change.position)
        return change

    def _weighted_belief(self, end: int) -> Floats | float:
        return 0 if self._run.belief is None else self._run.belief * (end - self._run.start)

    def _top(self, belief: Floats) -> str:
        return self._candidates.labels[belief.argmax()]


def _place(earliest: int, latest: int, phrases: Sequence[int]) -> int:
    """People change language between phrases."""
    middle = (earliest + latest) // 2
    return min((p for p in phrases if earliest <= p <= latest), key=lambda p: abs(p - middle), default=middle)


def _rounded(probability: float) -> float:
    return round(float(probability), 4)
