"""Trims the silence and cuts the rest into windows, the same way in training and live."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

import numpy as np

from earmark.common.units import Floats
from earmark.custom.card import Segmentation

Hop = TypeVar("Hop")

HOPS_BEFORE, HOPS_AFTER = 2, 1
"""Kept around a sound, where its soft edges hide."""


def level_db(hops: Floats) -> Floats:
    """Of each hop along the last axis, below full scale."""
    return 10 * np.log10(hops.var(axis=-1) + 1e-12)


class Segmenter(Generic[Hop]):
    """Passes on the hops that are not silence, with None after the last of each window."""

    def __init__(self, segmentation: Segmentation) -> None:
        self._segmentation = segmentation
        self._lead_in: deque[Hop] = deque(maxlen=HOPS_BEFORE)
        self.length = 0
        """Of the window under way."""
        self.quiet = 0
        """Hops since the last active one."""

    def push(self, hop: Hop, is_active: bool) -> Iterator[Hop | None]:
        self.quiet = 0 if is_active else self.quiet + 1
        if is_active or (self.length and self.quiet <= HOPS_AFTER):
            kept = [*self._lead_in, hop][self.length - self._segmentation.window :]  # No more than there is room for.
            self._lead_in.clear()
            self.length += len(kept)
            yield from kept
        else:
            self._lead_in.append(hop)
        if self.length == self._segmentation.window or self.quiet == self._segmentation.pause:
            yield from self.cut()

    def cut(self) -> Iterator[None]:
        if self.length:
            self.length = 0
            yield None
