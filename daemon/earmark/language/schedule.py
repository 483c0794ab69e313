"""Which windows of a stream are scored. This sets the cost of an answer and its delay, and not its meaning.

Positions and lengths are in hops of speech.
"""

from typing import NamedTuple

from earmark.common.units import HOPS_PER_SECOND

_SHORTEST, _FIRST, _COARSE, _SLIDING, LONGEST = 3, 10, 24, 30, 60
"""Whisper is right for 70% after 1 s and 90% after 3 s, and gains little after 6 s."""
USUAL = 20
"""Most decisions come with so much speech, which is therefore never passed over."""
_COARSE_AFTER = 50
"""Until then, gender and age still gain from windows that are not coarse."""
_EAGER_WAIT, _UNSURE_WAIT, _SETTLED_WAIT = 5, 10, 20
_SETTLED_WAIT_SHARE = 1 / 6
"""Of the run so far: the longer someone has kept to a language, the less likely a change is."""


class Window(NamedTuple):
    start: int
    end: int
    is_coarse: bool = False

    @property
    def middle(self) -> int:
        return (self.start + self.end) // 2


class Schedule:
    """Windows cover the whole run until it is known and decided. Then short ones check it, often only in doubt."""

    def __init__(self, refresh_seconds: float) -> None:
        self._longest_wait = refresh_seconds * HOPS_PER_SECOND
        self.start = self.scored_until = 0
        self._doubted_since: int | None = 0
        self._is_growing, self._is_far = True, False

    def restart(self, position: int, *, is_known: bool = False) -> None:
        """The language of a returning voice `is_known`, and only needs checking."""
        self.start = self.scored_until = position
        self._doubted_since, self._is_growing, self._is_far = None if is_known else position, True, False

    def note(self, window: Window, *, is_settled: bool, is_far: bool = False) -> None:
        """After it has been scored. If a decision `is_far`, half a second more will not bring it."""
        self._is_far = is_far
        if is_settled:
            self._doubted_since, self._is_growing = None, False
        elif self._doubted_since is None:
            self._doubted_since = window.end
        self.scored_until = window.end

    def next_window(self, now: int, *, urgent: bool, is_decided: bool = True) -> Window | None:
        """The window to score now, if one is worth its cost. If `urgent`, any new speech is."""
        length, unheard = now - self.start, now - self.scored_until
        if length < (_SHORTEST if urgent else _FIRST) or unheard < (1 if urgent else self._wait(now)):
            return None
        if (self._is_growing or not is_decided) and length <= LONGEST:
            return Window(self.start, now)
        if is_decided and self._doubted_since is None and self.scored_until - self.start >= _COARSE_AFTER:
            return Window(now - _COARSE, now, is_coarse=True)
        return Window(max(self.start, now - _SLIDING), now)

    def _wait(self, now: int) -> float:
        if self._doubted_since is None or now - self._doubted_since > LONGEST:
            return min(max(_SETTLED_WAIT, _SETTLED_WAIT_SHARE * (now - self.start)), self._longest_wait)
        is_idle = self._is_far and not self.scored_until < self.start + USUAL <= now
        return _EAGER_WAIT if now - self._doubted_since <= _SLIDING and not is_idle else _UNSURE_WAIT
