"""Tells the caller from fainter voices, such as an echo or a television, by their levels.

Positions are in hops of speech, and times in the hops that the stream has listened to.
"""

import math
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from earmark.vad.speech_buffer import KEPT_HOPS

SYLLABLE_HOPS = 3
"""Less is a click, a cough or a slip of the model."""
WORD_HOPS = 9
"""Up to that is one word. "Hello" and "OK" sound English in every language."""
BACKGROUND, _BACKGROUND_HOPS = 10 ** (-12 / 10), 8
"""Echo and television are further below a caller. The end of a sentence fades as far, but not for so long."""
AS_LOUD = math.sqrt(BACKGROUND)
"""Above this, a sound is nearer to the caller's level than to the background's."""
_LOUDER, _LOUDER_THAN_A_WORD = 10 ** (10 / 10), 10 ** (15 / 10)
"""One talker's level seldom rises so far and stays there. A first word may be unstressed, so it takes more."""
_GONE_HOPS = 300
"""After this long without the caller, whoever talks takes their place."""
_POWER = attrgetter("power")


class _Spoken(NamedTuple):
    position: int
    time: int
    power: float


class Foreground:
    """The caller is the loudest voice so far."""

    def __init__(self) -> None:
        self._hops: deque[_Spoken] = deque(maxlen=KEPT_HOPS)
        """The caller's latest."""
        self._is_in_background = False
        self.count = 0
        """Of all the caller's hops."""
        self.began = 0
        self.power = 0.0
        self.positions: tuple[int, ...] = ()
        self.level = -math.inf
        """Of the caller's speech, in dBFS. The upper quartile is near the mean, and one loud word leaves it be."""

    @property
    def ended(self) -> int:
        """The time of the caller's latest hop."""
        return self._hops[-1].time if self._hops else 0

    def add(self, position: int, time: int, power: float) -> int | None:
        """Take in a hop of speech. Returns where a much louder voice began, if one has: that is the caller now."""
        if time - self.ended > _GONE_HOPS:
            self._hops.clear()
            self._is_in_background, self.count = False, 0
        if self._is_in_background and power < AS_LOUD * self.power:
            return None
        self._is_in_background = False
        self._hops.append(_Spoken(position, time, power))
        self.count += 1
        if self.count == 1:
            self.began = time
        powers = [*map(_POWER, self._hops)]
        if louder := _louder_hops(powers):
            self._keep([*self._hops][-louder:])
            self.count, self.began = louder, self._hops[0].time
            return self._hops[0].position
        self._measure(powers, (*self.positions[len(self.positions) + 1 - len(powers) :], position))
        latest, earlier = powers[-_BACKGROUND_HOPS:], powers[:-_BACKGROUND_HOPS]
        if len(earlier) > SYLLABLE_HOPS and _mean(latest) < BACKGROUND * _mean(earlier):
            self._is_in_background = True
            self.disown(self.positions[-_BACKGROUND_HOPS:])
        return None

    def disown(self, positions: Collection[int]) -> None:
        """That speech has turned out not to be the caller's."""
        kept = [hop for hop in self._hops if hop.position not in positions]
        self.count -= len(self._hops) - len(kept)
        if kept and self._hops[0].time == self.began:
            self.began = kept[0].time
        self._keep(kept)

    def _keep(self, hops: Iterable[_Spoken]) -> None:
        self._hops = deque(hops, KEPT_HOPS)
        self._measure([*map(_POWER, self._hops)], tuple(hop.position for hop in self._hops))

    def _measure(self, powers: Sequence[float], positions: tuple[int, ...]) -> None:
        self.positions, self.power = positions, _mean(powers)
        self.level = 10 * math.log10(sorted(powers)[3 * (len(powers) - 1) // 4]) if powers else -math.inf


def _louder_hops(powers: Sequence[float]) -> int:
    """How many of the last hops are a much louder voice's: the likeliest change in the mean of exponential powers.

    A level takes more than a syllable to measure, and a new voice is noticed within two words or not at all.
    """
    total, length = sum(powers), len(powers)
    rises = enumerate(accumulate(powers[:SYLLABLE_HOPS:-1][: 2 * WORD_HOPS]), 1)
    means = [(count, part / count, (total - part) / (length - count)) for count, part in rises]
    if not any(after > _LOUDER * before for _, after, before in means):
        return 0
    count, after, before = min(means, key=lambda m: m[0] * math.log(m[1]) + (length - m[0]) * math.log(m[2]))
    least = before * (_LOUDER if length - count > WORD_HOPS else _LOUDER_THAN_A_WORD)
    # The median, because one click or cough would raise the mean.
    is_louder = after > least and AS_LOUD * median(powers[-count:]) > before
    return count if is_louder and count > SYLLABLE_HOPS else 0


def _mean(powers: Sequence[float]) -> float:
    return sum(powers) / max(1, len(powers))
