"""Notices G.711, or the other byte order, in what claims to be 16-bit PCM.

Either reads as a roar that keeps enough of the speech's rhythm for the models to answer, wrongly.
"""

from collections import Counter

import numpy as np

from earmark.audio.pcm import decode
from earmark.common.units import Floats

_LOUD_VARIANCE = 0.04
"""−14 dBFS. Misread bytes are always louder, and real speech seldom is."""
_SMOOTH, _CLEARLY = 0.5, 0.9
"""Of `_roughness`: half of white noise's, and clearly less than that of the samples as they are."""
_HOPS_TO_BE_SURE = 3
"""One clipped syllable can be suspect."""


class EncodingCheck:
    """Speech is smooth from sample to sample. So a loud hop whose bytes are smoother read another way is suspect."""

    def __init__(self) -> None:
        self._loud_hops = 0
        self._suspicions: Counter[str] = Counter()
        self.finding: str | None = None
        """What the audio really is, once that is sure."""

    def is_garbled(self, samples: Floats) -> bool:
        """Take in the next hop. A clipped voice is suspect now and then, so the suspects must be many."""
        if samples @ samples < _LOUD_VARIANCE * len(samples) or samples.var() < _LOUD_VARIANCE:
            return False
        self._loud_hops += 1
        pcm = np.clip(samples * 32768, -32768, 32767).astype("<i2")
        readings = {
            "μ-law": _roughness(decode(pcm.tobytes(), "mulaw")),
            "A-law": _roughness(decode(pcm.tobytes(), "alaw")),
            "PCM of the other byte order": _roughness(decode(pcm.byteswap().tobytes(), "s16le")),
        }
        smoothest = min(readings, key=readings.__getitem__)
        if readings[smoothest] < min(_SMOOTH, _CLEARLY * _roughness(samples)):
            # The two laws are too much alike to tell apart this way.
            self._suspicions["μ-law or A-law" if smoothest.endswith("law") else smoothest] += 1
        is_garbled = 3 * self._suspicions.total() > self._loud_hops
        if is_garbled and self._suspicions.total() >= _HOPS_TO_BE_SURE:
            self.finding = self._suspicions.most_common(1)[0][0]
        return is_garbled


def _roughness(samples: Floats) -> float:
    """About 1 for white noise, and far less for speech."""
    steps = np.diff(samples)
    return float(steps @ steps / (2 * len(samples) * samples.var() + 1e-12))
