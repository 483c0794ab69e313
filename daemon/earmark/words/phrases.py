"""Cuts a stream's speech into phrases, each short enough to be transcribed promptly."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.vad.speech_buffer import KeptHop

_MARGIN_HOPS = 3
"""Kept around speech, where soft sounds hide."""
_PAUSE_HOPS = {0: 4, 50: 3, 80: 2}
"""That end a phrase, by its length. Whisper does better with whole sentences, but a long one's text comes late."""
_FEW_WORDS_HOPS, _DICTATION_PAUSE_HOPS = 15, 10
"""So little speech, such as a digit, is often misheard by itself. It waits longer for more to follow."""
_LONGEST_HOPS, _SEARCHED_HOPS = 120, 30
"""Without any pause, it is cut at the quietest of the last hops."""
SHORTEST_HOPS = 3


@dataclass(frozen=True)
class SpokenPhrase:
    hops: Sequence[KeptHop]
    """With its pauses and margins."""

    @classmethod
    def within(cls, hops: Sequence[KeptHop]) -> "SpokenPhrase | None":
        """None if they hold no more than a click."""
        if len(spoken := cls(hops).spoken) < SHORTEST_HOPS:
            return None
        return cls(hops[max(spoken[0] - _MARGIN_HOPS, 0) : spoken[-1] + 1 + _MARGIN_HOPS])

    @cached_property
    def spoken(self) -> np.ndarray:
        """The indices of the hops that are speech."""
        return np.flatnonzero([hop.is_speech for hop in self.hops])

    @property
    def start(self) -> float:
        return self.hops[self.spoken[0]].number / HOPS_PER_SECOND

    @property
    def end(self) -> float:
        return (self.hops[self.spoken[-1]].number + 1) / HOPS_PER_SECOND

    @property
    def samples(self) -> Floats:
        return np.concatenate([hop.samples for hop in self.hops])

    @property
    def speech(self) -> float:
        """The mean probability."""
        return float(np.mean([hop.probability for hop in self.hops if hop.is_speech]))

    def split(self, places: range) -> list["SpokenPhrase"]:
        """In two, at the quietest of those hops."""
        at = _quietest(self.hops, places)
        return [*filter(None, map(self.within, (self.hops[:at], self.hops[at:])))]


class PhraseCutter:
    def __init__(self) -> None:
        self._lead_in: deque[KeptHop] = deque(maxlen=_MARGIN_HOPS)
        self._hops: list[KeptHop] = []
        self._pause = self._unbroken = 0
        """The hops since the last speech, and those of speech since the last pause that could end a phrase."""

    def add(self, hop: KeptHop) -> SpokenPhrase | None:
        """Returns the phrase that this ends."""
        if hop.is_speech:
            self._pause, self._unbroken = 0, 1 if self._pause >= _PAUSE_HOPS[0] else self._unbroken + 1
        else:
            self._pause += 1
        if not (hops := self._hops):
            if not hop.is_speech:
                self._lead_in.append(hop)
                return None
            hops.extend(self._lead_in)
        hops.append(hop)
        usual = min(needed for length, needed in _PAUSE_HOPS.items() if len(hops) > length)
        if self._pause >= (_DICTATION_PAUSE_HOPS if self._unbroken < _FEW_WORDS_HOPS else usual):
            return self.flush()
        if len(hops) < _LONGEST_HOPS:
            return None
        return self._cut(_quietest(hops, range(len(hops) - _SEARCHED_HOPS, len(hops))))

    def cut_at(self, position: int) -> SpokenPhrase | None:
        """Another voice began there. A fragment before it stays with what follows."""
        before = [index for index, hop in enumerate(self._hops) if hop.is_speech and hop.spoken < position]
        if len(before) < SHORTEST_HOPS:
            return None
        return self._cut(before[-1] + 1 + min(_MARGIN_HOPS, len(_silence(self._hops[before[-1] + 1 :]))))

    def flush(self) -> SpokenPhrase | None:
        return self._cut(len(self._hops))

    def _cut(self, index: int) -> SpokenPhrase | None:
        hops, rest = self._hops[:index], self._hops[index:]
        self._lead_in.clear()
        self._lead_in.extend(_silence(self._hops[::-1])[::-1])
        self._hops = rest if any(hop.is_speech for hop in rest) else []
        return SpokenPhrase.within(hops)


def _silence(hops: Sequence[KeptHop]) -> list[KeptHop]:
    """That they begin with."""
    return [*takewhile(lambda hop: not hop.is_speech, hops)]


def _quietest(hops: Sequence[KeptHop], places: range) -> int:
    return min(places, key=lambda at: (hops[at].is_speech, hops[at].samples.var()))
