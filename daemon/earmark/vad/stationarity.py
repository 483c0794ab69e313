"""Notices, from the level alone, that a line has nothing for the models: only a hum, or a steady hiss."""

from collections import deque

from earmark.audio.level import mean_power
from earmark.common.units import Floats

_DRONE_HOPS, _DRONE_RATIO = 6, 1.2
"""No speech keeps within 0.8 dB for so long. Mains buzz does, and the voice model can take it for a low voice."""
_HUSH_HOPS, _HUSH_RATIO = 20, 2.0
"""Hiss wanders more than a drone, so it gets 3 dB, but must keep to that for 2 s and be 19 dB below speech."""
_QUIET_POWER = 10 ** (-45 / 10)


class StationarityCheck:
    def __init__(self) -> None:
        self._levels: deque[tuple[float, float]] = deque(maxlen=_HUSH_HOPS)
        """The power of the samples, in which a voice rises above hiss, and of their steps, in which it tops hum."""

    def is_stationary(self, samples: Floats) -> bool:
        """Whether this hop continues a drone of any strength, or a faint sound that hardly varies."""
        power = mean_power(samples)
        self._levels.append((power, mean_power(samples[1:] - samples[:-1])))
        return self._is_steady(_DRONE_HOPS, _DRONE_RATIO) or (
            power < _QUIET_POWER and self._is_steady(_HUSH_HOPS, _HUSH_RATIO)
        )

    def _is_steady(self, hops: int, ratio: float) -> bool:
        if len(self._levels) < hops or not 1 / ratio < self._levels[-1][0] / self._levels[-2][0] < ratio:
            return False
        return all(max(level) < ratio * min(level) for level in zip(*list(self._levels)[-hops:], strict=True))
