"""Sample-rate conversion that holds nothing back."""

import av
import numpy as np

from earmark.common.units import HIGHEST_RATE, HOPS_PER_SECOND, LOWEST_RATE, Floats
from earmark.errors import AudioError

_DELAY_SECONDS = 0.005
"""More than the filter's half length at the lowest rate."""


def packed_floats(frame: av.AudioFrame) -> Floats:
    """The interleaved samples of a `flt` frame, without `to_ndarray`'s overhead."""
    plane = memoryview(frame.planes[0])
    return np.frombuffer(plane, np.float32, frame.samples * frame.layout.nb_channels)


class Resampler:
    """Converts a stream piece by piece; where the pieces are cut does not change the output.

    The filter needs a few samples from the future. Starting it on silence turns that wait into a fixed
    delay of 5 ms, so the output is never shorter than the input so far.
    """

    def __init__(self, from_rate: int, to_rate: int) -> None:
        self._from_rate = from_rate
        # By default, each filter would start a thread for every core, and keep them until it is collected.
        self._filter = av.AudioResampler("flt", "mono", to_rate, threads=1) if from_rate != to_rate else None
        self._lead_in = np.zeros(round(_DELAY_SECONDS * from_rate), np.float32)

    def __call__(self, samples: Floats) -> Floats:
        if self._filter is None or not len(samples):
            return samples
        samples = np.concatenate([self._lead_in, samples], dtype=np.float32)
        self._lead_in = self._lead_in[:0]
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = self._from_rate
        return np.concatenate([samples[:0], *map(packed_floats, self._filter.resample(frame))])


def resample(samples: Floats, from_rate: int, to_rate: int) -> Floats:
    """Convert a whole recording, keeping its timing."""
    if from_rate == to_rate:
        return samples
    tail = np.zeros(round(2 * _DELAY_SECONDS * from_rate), np.float32)
    converted = Resampler(from_rate, to_rate)(np.concatenate([samples, tail]))
    delay = round(_DELAY_SECONDS * to_rate)
    return converted[delay : delay + len(samples) * to_rate // from_rate]


class SteadyRate:
    """A call may learn its rate only from its first audio, and may change it later. This keeps to the first."""

    def __init__(self, rate: int) -> None:
        self.count = 0
        """Of the samples that it has given."""
        self._use(rate)

    def __call__(self, samples: Floats, rate: int | None = None) -> Floats:
        """By default, they are at the rate of those before."""
        if rate is not None and rate != self.arriving_rate:
            self._use(rate)
        samples = self._convert(samples)
        self.count += len(samples)
        return samples

    @property
    def hops(self) -> int:
        return self.count * HOPS_PER_SECOND // self.rate

    def _use(self, rate: int) -> None:
        if not self.count:
            if not LOWEST_RATE <= rate <= HIGHEST_RATE:
                raise AudioError(f"the sample rate must be {LOWEST_RATE} to {HIGHEST_RATE} Hz, not {rate}")
            self.rate = rate
        self.arriving_rate, self._convert = rate, Resampler(rate, self.rate)
