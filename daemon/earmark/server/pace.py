"""Tells a recording, which keeps running ahead of the clock, from live audio, which at most catches up."""

import math

_RECORDING_LEAD_SECONDS, _MOST_LEAD_SECONDS = 0.5, 2.0
_LONGEST_STALL_SECONDS = 5.0
"""A live source may catch up by this much in one burst."""
_MEMORY_SECONDS = 0.5
"""A lead fades while the source has nothing to give, which a recording never lacks."""


class Pace:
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
