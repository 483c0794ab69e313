"""One leg of a session: the handle through which a source gives a stream its audio and its controls."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self, TypeAlias

import numpy as np

from earmark.audio.resample import SteadyRate
from earmark.common.controls import Control, KeyPress
from earmark.common.units import Floats
from earmark.engine.stream import StreamSpec
from earmark.events import FORGOTTEN, Decision, Event, Status, Update
from earmark.live.driver import Driver, DriverHandle
from earmark.live.session import Session
from earmark.live.timing import Pace

Tap: TypeAlias = Callable[[int, Floats], None]
"""Is handed each hop's number and its samples, at the engine's rate. It may neither block nor raise."""

_BACKLOG_HOPS = 10
_HEARING_SECONDS = 5
_PAUSED = "paused", "what comes from now on is no evidence"
_RESUMED = "resumed", "what comes from now on counts again"


class Feed:
    """Leaving its `with` block closes the stream."""

    def __init__(self, spec: StreamSpec, driver: DriverHandle, session: Session) -> None:
        self.id, self.spec, self.driver, self.session = spec.id, spec, driver, session
        self.inbound: Feed | None = None
        """Of an outbound leg: the stream in which its echo may come back."""
        self.is_paused, self.is_recording = spec.is_paused, spec.is_live is False
        self.is_closing = self._has_ended = False
        self.asked_at: float | None = time.monotonic()
        """Since when a decision is owed."""
        self.next_seq = 0
        self.taps: list[Tap] = []
        self.listener: Callable[[Floats, int], None] | None = None
        """It is handed the audio as it comes, and its rate. What comes during a pause is silence to it."""
        self.drain: Callable[[], Awaitable[None]] | None = None
        """Of a source that has no hang-up of its own. It writes the audio that has reached it."""
        self._received = SteadyRate(spec.rate)
        self._packets: list[Floats] = []
        """They wait here until they complete a hop."""
        self._has_room = asyncio.Event()
        self._pace = Pace() if spec.is_live is None else None
        self._resumed_at: float | None = None
        self._arrivals: deque[float] = deque()
        """When each hop of the backlog became whole."""
        session.add(self)

    @property
    def backlog(self) -> int:
        """Hops that have arrived and have not had their update."""
        return len(self._arrivals)

    @property
    def delay(self) -> float:
        """For how long the oldest of those has waited, if they are live."""
        return time.monotonic() - self._arrivals[0] if self._arrivals and not self.is_recording else 0

    async def write(self, samples: Floats, rate: int | None = None) -> None:
        """Add mono samples, by default at the rate of those before. Audio that comes too fast waits here."""
        if self.is_closing:
            return
        received = self._received
        before, hops = received.count, received.hops
        self._packets.append(received(samples, rate))
        if self.inbound:
            self.inbound.write_outbound(samples, received.arriving_rate)
        if (completed := received.hops - hops) or not before:
            await self._pass_on(completed)

    def write_outbound(self, samples: Floats, rate: int) -> None:
        """What is played to the caller, ahead of the audio in which it may echo."""
        if not self._has_ended:
            self.driver.tell(Driver.add_outbound, self.id, samples, rate)

    async def control(self, control: Control) -> None:
        """What a sender says between its samples."""
        if control.type in ("dtmf", "forget"):  # These act at once, so the audio before them must have been heard.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._until_backlog(0), _HEARING_SECONDS)
        if isinstance(control, KeyPress):
            self.press(control.digit)
        elif control.type == "forget":
            await self.forget()
        elif control.type == "end":
            self.close()
        else:
            self.pause(is_paused=control.type == "pause")

    async def forget(self) -> None:
        if not self.is_closing:
            self.session.is_replaced = False
            await self.driver.ask(Driver.forget, self.id)

    def pause(self, *, is_paused: bool) -> None:
        if is_paused != self.is_paused and not self.is_closing:
            self._send()
            self.is_paused = is_paused
            self.driver.tell(Driver.pause, self.id, is_paused)
            self.report(*(_PAUSED if is_paused else _RESUMED))

    def press(self, key: str) -> None:
        if not self.is_closing:
            self.driver.tell(Driver.press, self.id, key)

    def report(self, code: str, message: str, *, once: bool = False) -> None:
        if not self._has_ended:  # Its id may be another stream's by now.
            self.driver.tell(Driver.report, self.id, code, message, once)

    async def hang_up(self) -> None:
        """From outside the call."""
        if self.drain:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.drain(), _HEARING_SECONDS)
        self.close()

    def close(self) -> None:
        if not self.is_closing:
            self.is_closing = True
            self._send()
            self.driver.tell(Driver.close, self.id)

    @contextmanager
    def tapped(self, tap: Tap) -> Iterator[None]:
        self.taps.append(tap)
        self._switch_tap()
        try:
            yield
        finally:
            self.taps.remove(tap)
            self._switch_tap()

    def notice(self, event: Event) -> float | None:
        """Of each of its events in turn. Returns how long an update, or a first decision, was waited for."""
        self.next_seq = event.seq + 1
        if self.session.on_event and (self.spec.is_caller or not self.session.has_had_caller):
            self.session.on_event(event)
        if isinstance(event, Update):
            if self.backlog <= _BACKLOG_HOPS + 1:
                self._has_room.set()
            return time.monotonic() - self._arrivals.popleft()
        if isinstance(event, Decision):
            asked_at, self.asked_at = self.asked_at, None
            if self.spec.ends_at_decision:
                self.close()
            return asked_at and time.monotonic() - asked_at
        if isinstance(event, Status) and event.code == FORGOTTEN:
            self.asked_at = time.monotonic()
        return None

    def release(self) -> None:
        """Once its stream has ended."""
        self.is_closing = self._has_ended = True
        self.inbound = self.listener = self.drain = None
        del self.session.legs[self.spec.leg]
        if self.spec.is_caller or not self.session.legs:
            self.session.on_event = None
        self._arrivals.clear()
        self._packets.clear()
        self._has_room.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def _pass_on(self, hops: int) -> None:
        now = time.monotonic()
        if self._pace:
            seconds = sum(map(len, self._packets)) / self._received.rate
            self._pace.arrived(seconds, awaited=now - (self._resumed_at or now))
            self.is_recording = self._pace.is_recording
        self._arrivals.extend([now] * hops)
        self._send()
        await self._until_backlog(_BACKLOG_HOPS)
        self._resumed_at = time.monotonic()
        if self._pace:
            self._pace.held_up(self._resumed_at - now)

    async def _until_backlog(self, hops: int) -> None:
        while self.backlog > hops:
            self._has_room.clear()
            await self._has_room.wait()

    def _send(self) -> None:
        if self._packets:
            samples, rate = np.concatenate(self._packets), self._received.rate
            self._packets.clear()
            self.driver.tell(Driver.add, self.id, samples, rate, self.is_recording)
            if self.listener:
                self.listener(np.zeros_like(samples) if self.is_paused else samples, rate)

    def _switch_tap(self) -> None:
        if not self._has_ended:
            self.driver.tell(Driver.tap, self.id, bool(self.taps))
