"""Which windows of one party's speech are scored. Positions and lengths are in hops of speech.

The speech is cut into spans. A span's windows all start where it starts, and each is longer than the last. The first
span of a voice identifies its language. Each later one checks it, and starts where a phrase starts if one does.
"""

from bisect import bisect_left
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from earmark.common.units import HOPS_PER_SECOND
from earmark.policy.card import Thresholds
from earmark.policy.foreground import SYLLABLE_HOPS

_PREVIEW_HOPS, USUAL_HOPS, LONGEST_HOPS = 10, 20, 60
"""The updates need an early answer. Less than 2 s seldom decides, and more than 6 s adds little."""
LONGEST_CHECK_HOPS = 2 * USUAL_HOPS
NEARLY = 0.75
"""Where the speech stops, so much of a window's length will do, since the rest may never come."""
HANG_UP_HOPS = 5
"""A call that ends at its decision brings less speech than this after it, which changes nothing."""


class Tier(Enum):
    COARSE = auto()
    FIRST = auto()
    SECOND = auto()
    """By the second model."""


class Window(NamedTuple):
    positions: Sequence[int]
    tier: Tier = Tier.FIRST
    starts_a_phrase: bool = False

    @property
    def start(self) -> int:
        return self.positions[0]

    @property
    def end(self) -> int:
        return self.positions[-1] + 1


class Schedule:
    def __init__(
        self, thresholds: Thresholds, refresh_seconds: float, start: int = 0, *, is_known: bool = False
    ) -> None:
        """The language of a returning voice `is_known`, and only needs checking."""
        self._thresholds, self._refresh_hops = thresholds, round(refresh_seconds * HOPS_PER_SECOND)
        self._first = self._start = self._end = self._doubted_at = start
        self._lengths = self._check_lengths if is_known else (_PREVIEW_HOPS, USUAL_HOPS, *thresholds.later_hops)
        """Of the span's windows that are still to come."""
        self.is_checking, self._starts_a_phrase = is_known, False
        self.latest: Window | None = None

    def settle(self) -> None:
        """The latest window has left no doubt, so its span needs no longer one."""
        if self.latest and self._end > self._start:
            self._lengths = ()

    def next_window(self, speech: Sequence[int], phrase: int, *, is_break: bool) -> Window | None:
        """`speech` is the party's latest, and `phrase` is where the latest phrase began."""
        if not speech or speech[-1] < self._end:
            return None
        self._plan_check(speech[-1] + 1, phrase)
        own = speech[bisect_left(speech, self._start) :]
        if not self._lengths or len(own) < self._lengths[0] * (NEARLY if is_break else 1):
            return None
        is_coarse = self._lengths[0] == self._coarse_hops and len(own) < self._lengths[1]
        return self._take(own, Tier.COARSE if is_coarse else Tier.FIRST)

    def last_window(self, speech: Sequence[int], *, is_awaited: bool) -> Window | None:
        """No more speech can be waited for. If a decision `is_awaited`, even a little is worth scoring."""
        own, unheard = speech[bisect_left(speech, self._start) :], self.unheard(speech)
        is_rough = self.latest is None or (self.latest.tier is Tier.COARSE and not self.is_checking)
        if unheard < (1 if is_awaited else HANG_UP_HOPS) and not is_rough:
            return None
        if self.is_checking and not (is_awaited or self.latest is None):
            own = speech[bisect_left(speech, self._first) :]  # A short turn is scored whole, for its gender and age.
            if self.latest.start != own[0] or len(own) > LONGEST_HOPS:
                return None
            self._starts_a_phrase = False
        return self._take(own[-LONGEST_HOPS:], Tier.FIRST) if len(own) >= SYLLABLE_HOPS else None

    def unheard(self, speech: Sequence[int]) -> int:
        """How much of it has come since the latest window."""
        return len(speech) - bisect_left(speech, self._end)

    def again(self) -> Window:
        """The latest window, for the second model."""
        assert self.latest
        self.latest = self.latest._replace(tier=Tier.SECOND)
        return self.latest

    def _plan_check(self, now: int, phrase: int) -> None:
        if self._lengths and (self._end > self._start or not self.is_checking):  # Its language is still in doubt.
            return
        # A phrase that began late in the last window has hardly been heard.
        is_new = phrase > max(self._start, self._end - USUAL_HOPS // 2)
        wait = max(self._thresholds.least_wait_hops, self._thresholds.wait_share * (now - self._doubted_at))
        start = self._end + round(min(wait, self._refresh_hops)) - USUAL_HOPS
        if is_new and phrase + USUAL_HOPS <= self._end + self._refresh_hops:
            self._begin_check(phrase, starts_a_phrase=True)
        elif not self._lengths and now >= start:
            self._begin_check(max(start, self._start + 1), starts_a_phrase=False)

    def _begin_check(self, start: int, *, starts_a_phrase: bool) -> None:
        self._start, self._lengths = start, self._check_lengths
        self.is_checking, self._starts_a_phrase = True, starts_a_phrase

    def _take(self, positions: Sequence[int], tier: Tier) -> Window:
        self.latest = Window(positions, tier, self._starts_a_phrase)
        self._lengths = tuple(length for length in self._lengths[1:] if length > len(positions))
        self._end = self.latest.end
        self._doubted_at = self._doubted_at if tier is Tier.COARSE else self._end
        return self.latest

    @property
    def _check_lengths(self) -> tuple[int, ...]:
        return USUAL_HOPS, self._thresholds.recheck_hops, LONGEST_CHECK_HOPS

    @property
    def _coarse_hops(self) -> int:
        return USUAL_HOPS if self.is_checking else _PREVIEW_HOPS
