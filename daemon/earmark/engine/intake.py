"""Buffers one stream's samples and deals them out as clean hops at the engine's rate."""

from collections import deque
from typing import NamedTuple

import numpy as np

from earmark.audio.resample import Resampler
from earmark.engine.mislabel import MislabelCheck
from earmark.engine.stillness import Stillness
from earmark.errors import AudioError
from earmark.units import HOP_SAMPLES, HOPS_PER_SECOND, RATE, Floats

LOWEST_RATE, HIGHEST_RATE = 4000, 384_000

_LOUDEST = 8.0
"""Decoders overshoot 1 a little. Far more means that the samples are not what they claim to be."""
_OFFSET_MEMORY_HOPS = 20


class Hop(NamedTuple):
    samples: Floats
    time: float
    """At its end."""
    is_whole: bool
    is_still: bool
    had_bad_samples: bool
    wrong_encoding: str | None
    """What the audio has been found to be, if not what it claims."""
    original: tuple[Floats, int]
    """Its samples at the stream's own rate, and that rate."""


class Intake:
    def __init__(self, rate: int) -> None:
        self._rate = self._arriving_rate = rate
        self._use_rate(rate)
        self._chunks: deque[Floats] = deque()
        self._resampled: Floats = np.zeros(0, np.float32)
        self._received = self._taken = 0
        self._offset = 0.0
        self.hops_taken = 0
        self._mislabel, self._stillness = MislabelCheck(), Stillness()

    def add(self, samples: Floats, rate: int | None = None) -> None:
        """A call may learn its rate only from its first audio, and may change it later."""
        if rate is not None and rate != self._arriving_rate:
            if self._received:
                self._arriving_rate, self._convert = rate, Resampler(rate, self._rate)
            else:
                self._use_rate(rate)
        samples = self._convert(samples)
        if len(samples):
            self._chunks.append(np.array(samples, np.float32))
            self._received += len(samples)

    @property
    def whole_hops(self) -> int:
        """How many are waiting."""
        return self._received * HOPS_PER_SECOND // self._rate - self.hops_taken

    @property
    def is_empty(self) -> bool:
        return self._taken == self._received

    def take(self, most: int, *, to_the_end: bool = False) -> list[Hop]:
        """The waiting hops. At the end, silence completes the last."""
        hops: list[Hop] = []
        while len(hops) < most and (self.whole_hops > 0 or (to_the_end and not self.is_empty)):
            hops.append(self._next_hop())
        if not hops:
            return hops
        arrived = self._resample(np.concatenate([hop.samples for hop in hops]))
        available = np.concatenate([self._resampled, arrived])
        self._resampled = available[len(hops) * HOP_SAMPLES :].copy()
        rows = available[: len(hops) * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
        return [hop._replace(samples=row) for hop, row in zip(hops, rows, strict=True)]

    def _next_hop(self) -> Hop:
        """Still at the stream's own rate."""
        self.hops_taken += 1
        wanted = -(-self.hops_taken * self._rate // HOPS_PER_SECOND) - self._taken
        samples = self._pop(wanted)
        usable = np.abs(samples) <= _LOUDEST
        if had_bad_samples := not usable.all():
            samples = np.where(usable, samples, np.float32(0))
        samples = np.zeros_like(samples) if self._mislabel.is_garbled(samples) else self._without_offset(samples)
        if not (is_whole := len(samples) == wanted):
            samples = np.pad(samples, (0, wanted - len(samples)))
        time = self.hops_taken / HOPS_PER_SECOND if is_whole else round(self._taken / self._rate, 3)
        is_still = self._stillness.hear(samples)
        return Hop(samples, time, is_whole, is_still, had_bad_samples, self._mislabel.finding, (samples, self._rate))

    def _use_rate(self, rate: int) -> None:
        if not LOWEST_RATE <= rate <= HIGHEST_RATE:
            raise AudioError(f"the sample rate must be {LOWEST_RATE} to {HIGHEST_RATE} Hz, not {rate}")
        self._rate = self._arriving_rate = rate
        self._convert, self._resample = Resampler(rate, rate), Resampler(rate, RATE)

    def _pop(self, count: int) -> Floats:
        pieces = []
        while count and self._chunks:
            chunk = self._chunks.popleft()
            if len(chunk) > count:
                self._chunks.appendleft(chunk[count:])
            pieces.append(chunk[:count])
            count -= len(pieces[-1])
        samples = np.concatenate(pieces)
        self._taken += len(samples)
        return samples

    def _without_offset(self, samples: Floats) -> Floats:
        self._offset += (float(samples.sum()) / len(samples) - self._offset) / min(self.hops_taken, _OFFSET_MEMORY_HOPS)
        return samples - self._offset
