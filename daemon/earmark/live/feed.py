"""The handle through which a source gives one stream its audio."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Self

from earmark.audio.level import is_audible
from earmark.common.units import Floats
from earmark.engine.stream import Stream
from earmark.live.timing import Pace
from earmark.telephony.parser import OUTBOUND

_BACKLOG_HOPS = 10
_PAUSED = "paused", "what comes from now on is no evidence"
_RESUMED = "resumed", "what comes from now on counts again"


class Feed:
    """Leaving its `with` block closes the stream."""

    def __init__(
        self, stream: Stream, rate: int, wake: Callable[[], None], inbound: Callable[[], "Feed | None"]
    ) -> None:
        """`inbound` finds the stream whose outbound leg this is, if there is one."""
        self.stream = stream
        self.is_call = False
        """A call can be ended from outside: it notices, and hangs up."""
        self.asked_at: float | None = time.monotonic()
        """Since when a decision is owed."""
        self._began_at = self.asked_at
        self.idle_checks = 0
        """How often the runner has looked since anything last came."""
        self._rate, self._inbound = rate, inbound
        self._wake = wake
        self._has_room = asyncio.Event()
        self._pace = Pace()
        self._written_at: float | None = None
        self._arrivals: deque[float] = deque()
        """When each hop of the stream's backlog became whole."""
        stream.is_offline, stream.contains_faults = False, True

    @property
    def is_outbound(self) -> bool:
        """What is played to a caller, and so no call of its own."""
        return self.stream.id.endswith(OUTBOUND)

    async def write(self, samples: Floats, rate: int | None = None) -> None:
        """Add mono samples, by default at the rate of those before. Audio that comes too fast waits here."""
        self._rate, self.idle_checks = rate or self._rate, 0
        if inbound := self._inbound():
            inbound.add_outbound(samples, self._rate)
        now, waiting = time.monotonic(), self.stream.input.whole_hops
        self._pace.arrived(len(samples) / self._rate, awaited=now - (self._written_at or now))
        self.stream.is_offline = self._pace.is_recording
        self.stream.feed(samples, rate)
        if completed := self.stream.input.whole_hops - waiting:
            self._arrivals.extend([now] * completed)
            self._wake()
        while self._is_full:
            self._has_room.clear()
            await self._has_room.wait()
        self._written_at = time.monotonic()
        self._pace.held_up(self._written_at - now)

    def add_outbound(self, samples: Floats, rate: int) -> None:
        is_awaited = self.stream.input.awaiting_outbound
        with self.stream.contained():
            self.stream.input.add_outbound(samples, rate)
        if self.idle_checks and is_audible(samples):  # A silent caller's leg may send nothing during a prompt.
            self.idle_checks = 0
        if self.stream.input.awaiting_outbound < is_awaited:
            self._wake()

    def pause(self, *, is_paused: bool) -> None:
        if is_paused != self.stream.input.is_paused:
            self.stream.input.pause(is_paused)
            self.idle_checks = 0
            self.report(*(_PAUSED if is_paused else _RESUMED))

    def press(self, key: str) -> None:
        """It counts until the deadline, by the clock, as a line may be silent meanwhile."""
        if time.monotonic() - self._began_at < self.stream.endpointer.settings.deadline_seconds:
            self.stream.press(key)
            self._wake()

    def forget(self) -> None:
        self.stream.forget()
        self.asked_at = self._began_at = time.monotonic()
        self.idle_checks = 0

    def report(self, code: str, message: str, *, once: bool = False) -> None:
        self.stream.report(code, message, once=once)
        self._wake()

    def close(self) -> None:
        self.stream.close()
        self._wake()

    def take_delay(self) -> float:
        """For each `update` in turn: the seconds since its hop's last sample arrived."""
        return time.monotonic() - self._arrivals.popleft()

    def notice_progress(self) -> None:
        if not self._is_full:
            self._has_room.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _is_full(self) -> bool:
        return self.stream.backlog > _BACKLOG_HOPS
