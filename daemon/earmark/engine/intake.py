"""Buffers one stream's samples and deals them out as clean hops at the engine's rate."""

from collections import deque

import numpy as np

from earmark.audio.resample import Resampler
from earmark.engine.mislabel import MislabelCheck
from earmark.errors import AudioError
from earmark.units import HOP_SAMPLES, HOPS_PER_SECOND, RATE, Floats

LOWEST_RATE, HIGHEST_RATE = 4000, 384_000

_LOUDEST = 8.0
"""Decoders overshoot 1 a little. Far more means that the samples are not what they claim to be."""
_OFFSET_MEMORY_HOPS = 20


class Intake:
    def __init__(self, rate: int) -> None:
        self._rate = self._arriving_rate = rate
        self._use_rate(rate)
        self._chunks: deque[Floats] = deque()
        self._resampled: Floats = np.zeros(0, np.float32)
        self._received = self._taken = 0
        self._offset = 0.0
        self.hops_taken = 0
        self.bad_samples = 0
        self.mislabel = MislabelCheck()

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

    @property
    def seconds_taken(self) -> float:
        return min(self.hops_taken / HOPS_PER_SECOND, round(self._received / self._rate, 3))

    def take(self) -> Floats:
        """The next hop. If it is not whole yet, silence completes it."""
        self.hops_taken += 1
        wanted = -(-self.hops_taken * self._rate // HOPS_PER_SECOND) - self._taken
        samples = self._checked(self._pop(wanted))
        samples = np.zeros_like(samples) if self.mislabel.is_garbled(samples) else self._without_offset(samples)
        if len(samples) < wanted:
            samples = np.pad(samples, (0, wanted - len(samples)))
        available = np.concatenate([self._resampled, self._resample(samples)])
        self._resampled = available[HOP_SAMPLES:]
        return available[:HOP_SAMPLES]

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

    def _checked(self, samples: Floats) -> Floats:
        usable = np.abs(samples) <= _LOUDEST
        if usable.all():
            return samples
        self.bad_samples += len(samples) - int(usable.sum())
        return np.where(usable, samples, np.float32(0))

    def _without_offset(self, samples: Floats) -> Floats:
        self._offset += (float(samples.mean()) - self._offset) / min(self.hops_taken, _OFFSET_MEMORY_HOPS)
        return samples - self._offset
