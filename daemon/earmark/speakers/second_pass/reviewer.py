"""Keeps a recording's speech, and says at its end whether the second pass hears it."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from earmark.speakers.diarization.clustering import MOST_KEPT_HOPS, Review, Voice
from earmark.speakers.second_pass.loading import SecondPass
from earmark.vad.speech_buffer import KeptHop

_SENTENCE_HOPS = 60
"""If so little speech seems to be one voice, the second pass splits it wrongly more often, at twice the cost."""


class Reviewer:
    def __init__(self, load: Callable[[], SecondPass | None]) -> None:
        """`load` is called at the end, since the recording's language or text may have brought the model's download."""
        self._load = load
        self._speech: deque[KeptHop] = deque(maxlen=MOST_KEPT_HOPS)

    def add(self, hop: KeptHop) -> None:
        if not hop.spoken:  # Anything before it was a false start.
            self._speech.clear()
        if hop.is_speech:
            self._speech.append(hop._replace(samples=hop.samples.astype(np.float16)))

    def review_of(self, voices: Sequence[Voice]) -> Review | None:
        """Given those that the first pass found."""
        if len(self._speech) < _SENTENCE_HOPS and len(voices) <= 1:
            return None
        return partial(second_pass.review, [*self._speech]) if (second_pass := self._load()) else None
