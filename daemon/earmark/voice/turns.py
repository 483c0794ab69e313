"""Notices when another voice takes over."""

from dataclasses import dataclass

import numpy as np

from earmark.units import Floats
from earmark.voice.model import SECONDS, Comparison

_BLOCK_HOPS = 3
_OPEN_BLOCKS = 14
"""A change can be placed this far back."""
_SHORTEST_SIDE_SECONDS = 0.9
_PAUSE_HOPS = 2
_CHANGE_ODDS_IN_SPEECH, _CHANGE_ODDS_AT_PAUSE = 0.003, 0.05
_CERTAIN_ODDS = 4.0


@dataclass(slots=True)
class _Block:
    position: int
    change_odds: float
    evidence: Floats
    hops: int = 1


@dataclass(frozen=True, slots=True)
class FinishedTurn:
    end: int
    """A position, in hops of speech."""
    evidence: Floats


class TurnDetector:
    """Tries every recent place for a change, comparing the speech before it with the speech since."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._blocks: list[_Block] = []
        self._position = 0
        self.evidence: Floats = np.zeros(1)
        """Of the current turn."""

    def hear(self, evidence: Floats, pause_hops: int) -> FinishedTurn | None:
        """Add a hop of speech that follows so long a pause."""
        self.evidence = self.evidence + evidence
        after_pause = pause_hops >= _PAUSE_HOPS
        if after_pause or not self._blocks or self._blocks[-1].hops == _BLOCK_HOPS:
            odds = _CHANGE_ODDS_AT_PAUSE if after_pause else _CHANGE_ODDS_IN_SPEECH
            self._blocks = [*self._blocks[1 - _OPEN_BLOCKS :], _Block(self._position, odds, evidence)]
        else:
            self._blocks[-1].evidence = self._blocks[-1].evidence + evidence
            self._blocks[-1].hops += 1
        self._position += 1
        return self._split() if self._position % _BLOCK_HOPS == 0 else None

    def cut(self) -> FinishedTurn:
        """End the turn here, whatever it sounds like."""
        turn = FinishedTurn(self._position, self.evidence)
        self._blocks, self.evidence = [], np.zeros(1)
        return turn

    def _split(self) -> FinishedTurn | None:
        since = np.cumsum([block.evidence for block in reversed(self._blocks)], axis=0, dtype=np.float64)[::-1]
        before = self.evidence - since
        places = np.flatnonzero(np.minimum(since[:, SECONDS], before[:, SECONDS]) >= _SHORTEST_SIDE_SECONDS)
        if not len(places):
            return None
        prior = np.array([self._blocks[place].change_odds for place in places])
        odds = prior * np.exp(-self._comparison.same_voice(before[places], since[places]))
        if odds.sum() < _CERTAIN_ODDS:
            return None
        place = places[odds.argmax()]
        self._blocks, self.evidence = self._blocks[place:], since[place]
        return FinishedTurn(self._blocks[0].position, before[place])
