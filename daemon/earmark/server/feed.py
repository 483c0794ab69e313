"""The handle through which a source gives one stream its audio."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from types import TracebackType
from typing import Self

from earmark.engine import Stream
from earmark.server.pace import Pace
from earmark.telephony.parser import OUTBOUND
from earmark.units import Floats
from earmark.vad.echo import is_audible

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
        self.idle_checks = 0
        """How often the runner has looked since anything last came."""
        self._rate, self._inbound = rate, inbound
        self._wake = wake
        self._has_room = asyncio.Event()
        self._pace = Pace()
        self._written_at: float | None = None
        self._arrivals: deque[float] = deque()
        """When each hop of the stream's backlog became whole."""
        stream.waits_for_looks, stream.contains_faults = False, True

    @property
    def is_outbound(self) -> bool:
        """What is played to a caller, and so no call of its own."""
        return self.stream.id.endswith(OUTBOUND)

    async def write(self, samples: Floats, rate: int | None = None) -> None:
        """Add mono samples, by default at the rate of those before. Audio that comes too fast waits here."""
        self._rate, self.idle_checks = rate or self._rate, 0
        if inbound := self._inbound():
            inbound.add_outbound(samples, self._rate)
        now, waiting = time.monotonic(), self.stream.intake.whole_hops
        self._pace.arrived(len(samples) / self._rate, awaited=now - (self._written_at or now))
        self.stream.waits_for_looks = self._pace.is_recording
        self.stream.feed(samples, rate)
        if completed := self.stream.intake.whole_hops - waiting:
            self._arrivals.extend([now] * completed)
            self._wake()
        while self._is_full:
            self._has_room.clear()
            await self._has_room.wait()
        self._written_at = time.monotonic()
        self._pace.held_up(self._written_at - now)

    def add_outbound(self, samples: Floats, rate: int) -> None:
        is_awaited = self.stream.intake.awaiting_outbound
        with self.stream.contained():
            self.stream.intake.add_outbound(samples, rate)
        if self.idle_checks and is_audible(samples):  # A silent caller's leg may send nothing during a prompt.
            self.idle_checks = 0
        if self.stream.intake.awaiting_outbound < is_awaited:
            self._wake()

    def pause(self, *, is_paused: bool) -> None:
        if is_paused != self.stream.intake.is_paused:
            self.stream.intake.pause(is_paused)
            self.idle_checks = 0
            self.report(*(_PAUSED if is_paused else _RESUMED))

    def report(self, code: str, message: str, *, once: bool = False) -> None:
        """Publish a `status` event; with `once`, only the first of its code."""
        (self.stream.report_once if once else self.stream.report)(code, message)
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

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    @property
    def _is_full(self) -> bool:
        return self.stream.backlog > _BACKLOG_HOPS
