"""Speaker change detection, by a likelihood ratio at each recent place."""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from earmark.speakers.diarization.similarity import TRAITS, Similarity
from earmark.speakers.embedding.accumulator import OPEN_HOPS, Accumulator

_PLACE_HOPS = 3
_SHORTEST_SIDE_HOPS = 5
_PAUSE_HOPS = 2
_CHANGE_ODDS_IN_SPEECH, _CHANGE_ODDS_AT_PAUSE = 0.001, 0.15
_CERTAIN_ODDS = 8.0


class ChangePoint(NamedTuple):
    """That the last few hops of speech are another person's."""

    odds: float = 0
    hops: int = 0

    @property
    def probability(self) -> float:
        return self.odds / (1 + self.odds)

    @property
    def is_certain(self) -> bool:
        return self.odds >= _CERTAIN_ODDS


class ChangeDetector:
    """Tries every recent place for a change, comparing the speech before it with the speech since."""

    def __init__(self, similarity: Similarity, accumulators: Mapping[str, Accumulator]) -> None:
        self._similarity = similarity
        self._accumulators = {key: accumulators[key] for key in (similarity.model.id, TRAITS)}
        self._places: deque[tuple[int, float]] = deque()
        """Positions, each with the log of its prior odds."""
        self._turn_start = 0
        self.position = 0
        """Hops of speech so far."""

    def advance(self, pause_hops: int) -> None:
        """The accumulators have been given a hop of speech that followed so long a pause."""
        if pause_hops >= _PAUSE_HOPS:
            self._places.append((self.position, math.log(_CHANGE_ODDS_AT_PAUSE)))
        elif not self._places or self.position - self._places[-1][0] >= _PLACE_HOPS:
            self._places.append((self.position, math.log(_CHANGE_ODDS_IN_SPEECH)))
        self.position += 1
        if self.position - self._places[0][0] > OPEN_HOPS:
            self._places.popleft()

    def begin_turn(self, hops_ago: int) -> None:
        self._turn_start = self.position - hops_ago

    def could_change_at(self, position: int) -> bool:
        return position >= max(self._turn_start + _SHORTEST_SIDE_HOPS, self.position - OPEN_HOPS)

    def latest_change(self) -> ChangePoint:
        earliest, latest = self._turn_start + _SHORTEST_SIDE_HOPS, self.position - _SHORTEST_SIDE_HOPS
        places = [(self.position - place, prior) for place, prior in self._places if earliest <= place <= latest]
        if not places:
            return ChangePoint()
        hops, priors = zip(*places, strict=True)
        before = {key: np.array([*map(accumulator.before, hops)]) for key, accumulator in self._accumulators.items()}
        since = {key: accumulator.turn - before[key] for key, accumulator in self._accumulators.items()}
        odds = np.exp(priors - self._similarity.same_voice(before, since))
        return ChangePoint(float(odds.sum()), hops[odds.argmax()])
