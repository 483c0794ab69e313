"""When to tell a router which language it is.

This is the sequential probability ratio test (SPRT) for several hypotheses (Baum and Veeravalli 1994): it stops when
one posterior passes a threshold, and is truncated by the endpointer.
"""

from typing import NamedTuple

from earmark.events import Guess, Reason, Result
from earmark.language.candidates import are_close
from earmark.language.schedule import USUAL
from earmark.language.tracker import SURE
from earmark.routing.settings import DecisionSettings

_EARLIEST_HOPS = 15
"""The earliest stop has a stricter bound, as in O'Brien and Fleming's test: two accented words can mislead."""
_MOST_GAIN = 50
"""Half a second seldom multiplies the odds by more."""


class Hypothesis(NamedTuple):
    """About the caller, after their latest window."""

    result: Result | None = None
    guess: Guess | None = None
    hops: int = 0
    """Of their speech in this turn."""

    @property
    def language(self) -> str | None:
        return self.result.top if self.result else None

    @property
    def confidence(self) -> float:
        return self.result.probs[self.result.top] if self.result else 0


class Choice(NamedTuple):
    language: str | None
    confidence: float
    reason: Reason


class SequentialTest:
    """Gives exactly one first choice, and another only for a new language or at the caller's word."""

    def __init__(self, settings: DecisionSettings) -> None:
        self._settings = settings
        self._last: Choice | None = None

    @property
    def has_decided(self) -> bool:
        return self._last is not None

    @property
    def language(self) -> str | None:
        return self._last and self._last.language

    @property
    def reason(self) -> Reason | None:
        return self._last and self._last.reason

    @property
    def is_callers_choice(self) -> bool:
        """Then it stands, whatever language they go on in."""
        return self.reason in ("asked", "said", "digits")

    def is_settled(self, hypothesis: Hypothesis) -> bool:
        """Whether more speech could not bring a choice that this hypothesis does not."""
        if self.is_callers_choice:
            return True
        if self.language is None:
            risk = (1 - self._settings.confidence) ** (1 if hypothesis.hops >= USUAL else 2)
            return hypothesis.confidence >= round(1 - risk, 4) and hypothesis.hops >= _EARLIEST_HOPS
        return bool(hypothesis.result and are_close(hypothesis.result.top, self.language))

    def is_far(self, hypothesis: Hypothesis) -> bool:
        """Whether another half second of speech is unlikely to settle it."""
        risk = (1 - self._settings.confidence) ** (1 if hypothesis.hops >= _EARLIEST_HOPS else 2)
        return 1 - hypothesis.confidence > _MOST_GAIN * risk

    def forget(self) -> None:
        self._last = None

    def consider(self, hypothesis: Hypothesis) -> Choice | None:
        if hypothesis.result is None or self.is_callers_choice:
            return None
        if self.language is None:
            return self._give(hypothesis, "confident") if self.is_settled(hypothesis) else None
        is_sure = hypothesis.confidence >= SURE and hypothesis.hops >= USUAL
        return self._give(hypothesis, "changed") if is_sure and not self.is_settled(hypothesis) else None

    def stop(self, hypothesis: Hypothesis, reason: Reason) -> Choice | None:
        """A timeout has run out, or the audio has. After a pause the caller may yet say more."""
        if self.has_decided:
            return None
        if hypothesis.result and hypothesis.confidence >= self._settings.deadline_confidence:
            return self._give(hypothesis, reason)
        return None if reason == "pause" else self._give(Hypothesis(), reason)

    def interrupted(self, hypothesis: Hypothesis, reason: Reason) -> Choice:
        """What is known of the language when a key or a phrase cuts the test short."""
        if self._last and self._last.language:
            return self._last._replace(reason=reason)
        known = hypothesis if hypothesis.confidence >= self._settings.deadline_confidence else Hypothesis()
        return Choice(known.language, known.confidence, reason)

    def impose(self, choice: Choice) -> Choice:
        self._last = choice
        return choice

    def _give(self, hypothesis: Hypothesis, reason: Reason) -> Choice:
        return self.impose(Choice(hypothesis.language, hypothesis.confidence, reason))
