"""Tells when the daemon has more calls than it can carry."""

import math
import time

_MEMORY_SECONDS = 2.0


class Lag:
    """A delay, smoothed so that one stall does not count, and fading when nothing more is late."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._seconds, self._noted_at = 0.0, time.monotonic()

    def note(self, seconds: float) -> None:
        now = time.monotonic()
        if now - self._noted_at > _MEMORY_SECONDS:
            self._seconds = 0
        kept = math.exp(-min(now - self._noted_at, _MEMORY_SECONDS / 10) / _MEMORY_SECONDS)
        self._seconds = kept * self._seconds + (1 - kept) * min(seconds, 2 * self._limit)
        self._noted_at = now

    @property
    def is_too_long(self) -> bool:
        return self._seconds > self._limit and time.monotonic() - self._noted_at < _MEMORY_SECONDS
