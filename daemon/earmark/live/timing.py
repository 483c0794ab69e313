"""Whether a source runs ahead of the clock, and whether the daemon falls behind it."""

import math
import time

_RECORDING_LEAD_SECONDS, _MOST_LEAD_SECONDS = 0.5, 2.0
"""No jitter buffer runs so far ahead. The cap lets a burst be forgotten in a second."""
_LONGEST_STALL_SECONDS = 5.0
"""A live source may catch up by this much in one burst."""
_MEMORY_SECONDS = 0.5
"""A lead fades while the source has nothing to give, which a recording never lacks."""
_LAG_MEMORY_SECONDS, _RATE_MEMORY_SECONDS = 2.0, 1.0


class Pace:
    """Tells a recording, which keeps running ahead, from live audio, which at most catches up."""

    def __init__(self) -> None:
        self._lead = 0.0

    @property
    def is_recording(self) -> bool:
        return self._lead > _RECORDING_LEAD_SECONDS

    def arrived(self, seconds: float, awaited: float) -> None:
        """So much audio came, after so long a wait for it."""
        lead = min(self._lead, self._lead * math.exp(-awaited / _MEMORY_SECONDS))
        self._lead = min(max(lead - awaited, min(lead, -_LONGEST_STALL_SECONDS)) + seconds, _MOST_LEAD_SECONDS)

    def held_up(self, seconds: float) -> None:
        """By us. A live source has that much more to catch up."""
        self._lead -= seconds


class Lag:
    """A delay, smoothed so that one stall does not count, and fading when nothing more is late."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._seconds, self._noted_at = 0.0, time.monotonic()

    def note(self, seconds: float) -> None:
        now = time.monotonic()
        if now - self._noted_at > _LAG_MEMORY_SECONDS:
            self._seconds = 0
        kept = math.exp(-min(now - self._noted_at, _LAG_MEMORY_SECONDS / 10) / _LAG_MEMORY_SECONDS)
        self._seconds = kept * self._seconds + (1 - kept) * min(seconds, 2 * self._limit)
        self._noted_at = now

    @property
    def is_too_long(self) -> bool:
        return self._seconds > self._limit and time.monotonic() - self._noted_at < _LAG_MEMORY_SECONDS


class LoopClock:
    """The processor time of this thread, and the time on the wall, since it was last read."""

    def __init__(self) -> None:
        self._cpu, self._at = time.thread_time(), time.monotonic()

    def take(self) -> tuple[float, float]:
        cpu, at, self._cpu, self._at = self._cpu, self._at, time.thread_time(), time.monotonic()
        return self._cpu - cpu, self._at - at


class Rate:
    """Of something that is added up, for each of the last second or two."""

    def __init__(self) -> None:
        self._value, self._at = 0.0, time.monotonic()

    def add(self, amount: float, over_seconds: float = 0) -> None:
        """Of an amount that has built up over a long time, only the last part counts."""
        self._value, self._at = self.value + amount / max(_RATE_MEMORY_SECONDS, over_seconds), time.monotonic()

    @property
    def value(self) -> float:
        return self._value * math.exp((self._at - time.monotonic()) / _RATE_MEMORY_SECONDS)
