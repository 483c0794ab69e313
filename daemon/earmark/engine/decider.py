"""When to tell a router which language it is.

This is the sequential probability ratio test for several hypotheses (Baum and Veeravalli 1994): it stops when one
posterior passes a threshold, and is truncated by the stream's clocks.
"""

from typing import NamedTuple

from earmark.events import Guess, Reason, Result
from earmark.language.candidates import are_close
from earmark.language.tracker import SURE
from earmark.settings import DecisionSettings

_EARLIEST_HOPS, _USUAL_HOPS = 15, 20
"""The earliest stop has a stricter bound, as in O'Brien and Fleming's test: two accented words can mislead."""


class Opinion(NamedTuple):
    """About the caller, after their latest look."""

    result: Result | None = None
    guess: Guess | None = None
    hops: int = 0
    """Of their speech in this turn."""

    @property
    def confidence(self) -> float:
        return self.result.probs[self.result.top] if self.result else 0


class Verdict(NamedTuple):
    language: str | None
    confidence: float
    reason: Reason


class Decider:
    """Gives exactly one first verdict, and another only when there is a new language to report."""

    def __init__(self, settings: DecisionSettings) -> None:
        self._settings = settings
        self._last: Verdict | None = None

    @property
    def has_decided(self) -> bool:
        return self._last is not None

    @property
    def language(self) -> str | None:
        return self._last and self._last.language

    def is_content(self, opinion: Opinion) -> bool:
        """Whether more speech could not bring a verdict that this opinion does not."""
        if self.language is None:
            risk = (1 - self._settings.confidence) ** (1 if opinion.hops >= _USUAL_HOPS else 2)
            return opinion.confidence >= round(1 - risk, 4) and opinion.hops >= _EARLIEST_HOPS
        return bool(opinion.result and are_close(opinion.result.top, self.language))

    def forget(self) -> None:
        self._last = None

    def consider(self, opinion: Opinion) -> Verdict | None:
        if opinion.result is None:
            return None
        if self.language is None:
            return self._give(opinion, "confident") if self.is_content(opinion) else None
        is_sure = opinion.confidence >= SURE and opinion.hops >= _USUAL_HOPS
        return self._give(opinion, "changed") if is_sure and not self.is_content(opinion) else None

    def stop(self, opinion: Opinion, reason: Reason) -> Verdict | None:
        """A clock has run out, or the audio has. After a pause the caller may yet say more."""
        if self.has_decided:
            return None
        if opinion.result and opinion.confidence >= self._settings.deadline_confidence:
            return self._give(opinion, reason)
        return None if reason == "pause" else self._give(Opinion(), reason)

    def _give(self, opinion: Opinion, reason: Reason) -> Verdict:
        self._last = Verdict(opinion.result.top if opinion.result else None, opinion.confidence, reason)
        return self._last
