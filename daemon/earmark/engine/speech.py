"""Finds the speech in a stream, and keeps its last few seconds with the long pauses cut out."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.units import HOPS_PER_SECOND, Floats

_STARTS_ABOVE, _STOPS_BELOW = 0.6, 0.4
_CLEAR_ABOVE, _CLEAR_SHARE = 0.95, 0.3
_HOPS_BEFORE, _HOPS_AFTER = 2, 2
"""Kept around speech, where soft consonants hide."""
_KEPT_HOPS = 80


def is_speech(probability: float, *, after_speech: bool) -> bool:
    return probability > (_STOPS_BELOW if after_speech else _STARTS_ABOVE)


class KeptHop(NamedTuple):
    number: int
    spoken: int
    """How many hops of speech came before it. Trackers count in these, so pauses do not concern them."""
    is_speech: bool
    is_clear: bool
    samples: Floats


@dataclass(frozen=True, slots=True)
class RecentSpeech:
    """A snapshot. Positions older than the snapshot are read as its beginning."""

    hops: tuple[KeptHop, ...]
    spoken: int

    def samples_since(self, position: int) -> Floats:
        start = next(i for i, hop in enumerate(self.hops) if hop.is_speech and hop.spoken >= position)
        lead_in = [hop for hop in self.hops[max(0, start - _HOPS_BEFORE) : start] if not hop.is_speech]
        return np.concatenate([hop.samples for hop in (*lead_in, *self.hops[start:])])

    def is_clear_since(self, position: int) -> bool:
        """Birds and crying can pass the gate, but narrowly. Whisper would name a language for them too."""
        clear = [hop.is_clear for hop in self.hops if hop.is_speech and hop.spoken >= position]
        return sum(clear) >= _CLEAR_SHARE * len(clear)

    def seconds_around(self, position: int) -> tuple[float, float]:
        """When the speech before a position ended, and when the speech after it began."""
        speech = [hop for hop in self.hops if hop.is_speech]
        end = max((hop.number + 1 for hop in speech if hop.spoken < position), default=speech[0].number)
        start = min((hop.number for hop in speech if hop.spoken >= position), default=end)
        return end / HOPS_PER_SECOND, start / HOPS_PER_SECOND


class SpeechGate:
    def __init__(self) -> None:
        self._kept: deque[KeptHop] = deque(maxlen=_KEPT_HOPS)
        self._lead_in: deque[KeptHop] = deque(maxlen=_HOPS_BEFORE)
        self._hops = 0
        self.spoken = 0
        """Hops of speech so far."""
        self.pause = _HOPS_AFTER
        """Hops since the last one of speech."""

    def hear(self, samples: Floats, probability: float) -> bool:
        """Whether this hop is speech."""
        passes = is_speech(probability, after_speech=not self.pause)
        hop = KeptHop(self._hops, self.spoken, passes, probability > _CLEAR_ABOVE, samples)
        self.pause = 0 if passes else self.pause + 1
        if self.pause > _HOPS_AFTER:
            self._lead_in.append(hop)
        else:
            self._kept.extend((*self._lead_in, hop))
            self._lead_in.clear()
        self._hops += 1
        self.spoken += passes
        return passes

    def snapshot(self) -> RecentSpeech:
        return RecentSpeech(tuple(self._kept), self.spoken)
