"""When to tell a router which language it is."""

from typing import NamedTuple

from earmark.events import Reason, Result
from earmark.language.candidates import are_close
from earmark.settings import DecisionSettings

_FIRST_NEEDS_SECONDS = 1.5
_CHANGE_NEEDS_SECONDS = 3.0
_CHANGE_NEEDS_CONFIDENCE = 0.95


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

    def awaits(self, language: str | None) -> bool:
        """Whether more certainty about this language would bring a verdict."""
        return not (language and self._last and self._last.language and are_close(language, self._last.language))

    def forget(self) -> None:
        self._last = None

    def consider(self, answer: Result | None, heard_seconds: float) -> Verdict | None:
        """After a look."""
        if answer is None or (confidence := answer.probs[answer.top]) < self._settings.confidence:
            return None
        if self._last is None or self._last.language is None:
            if heard_seconds >= _FIRST_NEEDS_SECONDS:
                return self._give(Verdict(answer.top, confidence, "confident"))
        elif (
            not are_close(answer.top, self._last.language)
            and heard_seconds >= _CHANGE_NEEDS_SECONDS
            and confidence >= _CHANGE_NEEDS_CONFIDENCE
        ):
            return self._give(Verdict(answer.top, confidence, "changed"))
        return None

    def force(self, answer: Result | None, reason: Reason) -> Verdict | None:
        """Out of time, or of audio."""
        if self.has_decided:
            return None
        if answer is None or (confidence := answer.probs[answer.top]) < self._settings.deadline_confidence:
            return self._give(Verdict(None, 0, reason))
        return self._give(Verdict(answer.top, confidence, reason))

    def _give(self, verdict: Verdict) -> Verdict:
        self._last = verdict
        return verdict
