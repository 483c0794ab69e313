"""Keeps a stream's last few seconds of speech, with the long pauses cut out."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from earmark.common.units import HOPS_PER_SECOND, Floats

CLEAR_ABOVE, WORTH_SCORING_ABOVE = 0.87, 0.8
"""Mean probabilities. Real speech is near 1, and what is mistaken for it lies just above the onset."""
_HOPS_BEFORE, _HOPS_AFTER = 2, 2
"""Kept around speech, where soft consonants hide."""
KEPT_HOPS = 100
"""The longest window of the language model, with its margins."""
_KEPT_STRETCHES = 30_000
"""Some ten hours of talk. A microphone can stay open for weeks."""
BREAK_HOPS = 5
"""Longer than the gaps between a sentence's words."""
_PHRASE_HOPS = 3
"""The silence before a phrase. The model holds on to speech for a moment, so it was longer on the line."""


class KeptHop(NamedTuple):
    number: int
    spoken: int
    """How many hops of speech came before it. Trackers count in these, so pauses do not concern them."""
    is_speech: bool
    probability: float
    samples: Floats


@dataclass(frozen=True, slots=True)
class RecentSpeech:
    """A snapshot. Positions older than the snapshot are read as its beginning."""

    hops: tuple[KeptHop, ...]
    spoken: int
    phrase: int = 0
    """Where the latest phrase began."""
    has_audio: bool = True

    def samples_at(self, positions: Collection[int]) -> Floats:
        """That speech, with the margins around it."""
        positions = set(positions)
        chosen = np.array([hop.is_speech and hop.spoken in positions for hop in self.hops])
        near = np.convolve(chosen, np.ones(_HOPS_BEFORE + 1 + _HOPS_AFTER))[_HOPS_BEFORE:]
        kept = zip(self.hops, chosen, near, strict=False)
        return np.concatenate([hop.samples for hop, own, margin in kept if own or (margin and not hop.is_speech)])

    def is_clear_at(self, positions: Collection[int], above: float = WORTH_SCORING_ABOVE) -> bool:
        """Birds and crying can pass for speech, but narrowly. Whisper would name a language for them too."""
        positions = set(positions)
        probabilities = [hop.probability for hop in self.hops if hop.is_speech and hop.spoken in positions]
        return sum(probabilities) > above * len(probabilities)

    def longest_phrase(self, positions: Collection[int]) -> int:
        """The most of those hops that come without a pause of half a second."""
        numbers = np.array([hop.number for hop in self.hops if hop.is_speech and hop.spoken in positions])
        return max(map(len, np.split(numbers, np.flatnonzero(np.diff(numbers) > BREAK_HOPS) + 1)))

    def phrase_starts(self) -> list[int]:
        """The positions that follow a pause."""
        speech = [hop for hop in self.hops if hop.is_speech]
        return [hop.spoken for before, hop in pairwise(speech) if hop.number - before.number > 1]

    def seconds_around(self, position: int) -> tuple[float, float]:
        """When the speech before a position ended, and when the speech after it began."""
        speech = [hop for hop in self.hops if hop.is_speech]
        end = max((hop.number + 1 for hop in speech if hop.spoken < position), default=speech[0].number)
        start = min((hop.number for hop in speech if hop.spoken >= position), default=end)
        return end / HOPS_PER_SECOND, start / HOPS_PER_SECOND


class SpeechBuffer:
    def __init__(self) -> None:
        self._kept: deque[KeptHop] = deque(maxlen=KEPT_HOPS)
        self._lead_in: deque[KeptHop] = deque(maxlen=_HOPS_BEFORE)
        self._hops = 0
        self.stretches: deque[tuple[int, int]] = deque(maxlen=_KEPT_STRETCHES)
        """The position and the hop at which each stretch of unbroken speech begins."""
        self._phrase = self.spoken = 0
        """Hops of speech so far."""
        self.pause = _HOPS_AFTER
        """Hops since the last one of speech."""

    def add(self, samples: Floats, probability: float, is_speech: bool) -> KeptHop:
        hop = KeptHop(self._hops, self.spoken, is_speech, probability, samples)
        if is_speech and (self.pause or not self.stretches):
            self.stretches.append((self.spoken, self._hops))
        if is_speech and self.pause >= _PHRASE_HOPS:
            self._phrase = self.spoken
        self.pause = 0 if is_speech else self.pause + 1
        if self.pause > _HOPS_AFTER:
            self._lead_in.append(hop)
        else:
            self._kept.extend((*self._lead_in, hop))
            self._lead_in.clear()
        self._hops += 1
        self.spoken += is_speech
        return hop

    def retract(self) -> None:
        """None of it was speech after all."""
        self._kept.clear()
        self.stretches.clear()
        self._phrase = self.spoken = 0

    def positions(self, hops_ago: Collection[int]) -> list[int]:
        """Of those of the latest hops that were speech."""
        return [hop.spoken for hop in self._kept if hop.is_speech and self._hops - 1 - hop.number in hops_ago]

    def snapshot(self) -> RecentSpeech:
        return RecentSpeech(tuple(self._kept), self.spoken, self._phrase, self._hops > 0)
