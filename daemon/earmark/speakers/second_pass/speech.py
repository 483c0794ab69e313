"""Keeps a recording's speech for the second pass."""

from collections import deque
from itertools import islice

import numpy as np

from earmark.speakers.diarization.clustering import MOST_KEPT_HOPS
from earmark.vad.speech_buffer import KeptHop, RecentSpeech


class KeptSpeech:
    def __init__(self) -> None:
        self._hops: deque[KeptHop] = deque(maxlen=MOST_KEPT_HOPS)
        self._spoken = 0

    def follow(self, speech: RecentSpeech) -> None:
        """After every hop."""
        if speech.spoken < self._spoken:  # A false start was taken back.
            self._hops.clear()
        elif speech.spoken > self._spoken:
            hop = speech.hops[-1]
            self._hops.append(hop._replace(samples=hop.samples.astype(np.float16)))
        self._spoken = speech.spoken

    def since(self, position: int) -> list[KeptHop]:
        return [*islice(self._hops, position - self._hops[0].spoken, None)]
