"""Notices, from the level alone, that a quiet line has nothing for the models to hear."""

from collections import deque

from earmark.units import Floats

_STILL_HOPS = 20
_QUIET_POWER = 10 ** (-45 / 10)
_STEADY_RATIO = 2.0
"""Even the faintest speech varies by more than 3 dB in two seconds."""
_SILENT_POWER = 1e-10


class Stillness:
    def __init__(self) -> None:
        self._powers: deque[float] = deque(maxlen=_STILL_HOPS)

    def hear(self, samples: Floats) -> bool:
        """Whether this hop continues two seconds of faint, steady sound."""
        if samples @ samples > _QUIET_POWER * len(samples):
            self._powers.clear()
            return False
        steps = samples[1:] - samples[:-1]  # Hum and rumble would hide a voice's first sounds.
        self._powers.append(float(steps @ steps) / len(steps) + _SILENT_POWER)
        return len(self._powers) == _STILL_HOPS and max(self._powers) < _STEADY_RATIO * min(self._powers)
