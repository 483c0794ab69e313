"""Adds up the evidence of the turn in progress."""

from collections import deque
from typing import Protocol

import numpy as np

from earmark.common.units import Floats

OPEN_HOPS = 50
"""A change of speaker can be placed this far back, in hops of speech."""


class Accumulator(Protocol):
    """One model's evidence about one stream's turn in progress. `RunningSum` describes the methods."""

    @property
    def turn(self) -> Floats: ...
    def add(self, digest: Floats, /) -> None: ...
    def before(self, hops: int) -> Floats: ...
    def since(self, hops: int) -> Floats: ...
    def split(self, hops: int) -> Floats: ...
    def rest(self) -> None: ...


class RunningSum:
    def __init__(self, size: int = 1) -> None:
        self._sums: deque[Floats] = deque([np.zeros(size)], maxlen=OPEN_HOPS + 1)

    @property
    def turn(self) -> Floats:
        return self._sums[-1]

    def add(self, evidence: Floats) -> None:
        self._sums.append(self.turn + evidence)

    def before(self, hops: int) -> Floats:
        """The turn without its last few hops."""
        return self._sums[max(0, len(self._sums) - 1 - hops)]

    def since(self, hops: int) -> Floats:
        return self.turn - self.before(hops)

    def split(self, hops: int) -> Floats:
        """The last few hops begin a new turn. Returns the finished one."""
        finished = self.before(hops)
        self._sums = deque((total - finished for total in list(self._sums)[-1 - hops :]), maxlen=OPEN_HOPS + 1)
        return finished

    def rest(self) -> None:
        """The speech has paused."""
