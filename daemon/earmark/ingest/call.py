"""Carries one call, whatever its protocol, from its connection to its streams."""

import asyncio
import logging
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Generic, Protocol, TypeVar

from earmark.common.calls import Leg
from earmark.common.idle_timer import IdleTimer
from earmark.errors import CallError, StreamRefusedError
from earmark.events import ATTENDANT, Decision, Event
from earmark.ingest.admission import CallAdmission
from earmark.live.feed import Feed
from earmark.monitoring import metrics
from earmark.telephony.attendant import FRAME_SECONDS, Attendant
from earmark.telephony.parser import (
    INBOUND,
    PAUSE_SECONDS,
    Audio,
    Fault,
    Key,
    Message,
    MessageT,
    Open,
    Parser,
    Reply,
    Signal,
)

log = logging.getLogger(__name__)

_START_SECONDS = 5
_MOST_CATCHING_UP_SECONDS = 0.1
"""A telephone's jitter buffer would drop a longer burst."""
_ReceivedT = TypeVar("_ReceivedT", covariant=True)


class Connection(Protocol[_ReceivedT]):
    """A connection to a switch. Its methods may raise `ConnectionError`."""

    async def receive(self) -> _ReceivedT | None:
        """None once the switch has closed it. Cancelling this loses nothing."""

    async def send(self, message: Message) -> None: ...


class Call(Generic[MessageT]):
    def __init__(self, admission: CallAdmission, parser: Parser[MessageT], connection: Connection[MessageT]) -> None:
        self._admission = admission
        self._parser: Parser[MessageT] = parser
        self._connection: Connection[MessageT] = connection
        self._legs: dict[Leg, Feed] = {}
        self._has_hung_up = False
        self._decisions: list[Decision] = []
        """Those that the switch has not been told."""
        self.on_decision: Callable[[Decision], None] | None = None
        """For a switch that is told by another way than the connection, and at once."""
        self._attendant: Attendant | None = None
        self._is_open = asyncio.Event()

    async def open(self, start: Open) -> str:
        """Returns the first leg's id. Raises `StreamRefusedError`."""
        call = start.id or uuid.uuid4().hex[:12]
        self._legs = await self._admission.connect(call, start, self._parser)
        if not (session := self.first_leg.session).on_event or self.first_leg.spec.is_caller:
            session.on_event = self._notice
        settings, prompts = self._admission.line_settings(spec := self.first_leg.spec)
        if spec.is_attended and prompts and (rate := start.playback_rate):
            self._attendant = Attendant(
                settings.attendant, spec.languages or (), partial(prompts.recording, rate=rate), rate
            )
            self._attendant.on_step = partial(self.first_leg.report, ATTENDANT)
        self._is_open.set()
        return self.first_leg.id

    async def run(self) -> StreamRefusedError | CallError | None:
        """Until either side is done. Returns the fault that ended it; the caller closes the line."""
        self._admission.track_this_task()
        playing = asyncio.create_task(self._play())
        try:
            fault = await self._listen_until_fault()
        except StreamRefusedError as refusal:
            log.warning("a call over %s was refused: %s", self._parser.source, refusal)
            fault = refusal
        finally:
            playing.cancel()
            for feed in self._legs.values():
                feed.close()
        await self._send(self._parser.hangup_message())
        return fault

    def _notice(self, event: Event) -> None:
        if self._attendant:
            self._attendant.notice(event)
        if isinstance(event, Decision):
            (self.on_decision or self._decisions.append)(event)

    async def _play(self) -> None:
        """By the clock, since a caller may send nothing until they have heard something."""
        await self._is_open.wait()
        if not (self._attendant or self._parser.transfers):
            return
        loop, frames = asyncio.get_running_loop(), self._attendant.frames() if self._attendant else repeat(None)
        due = loop.time()
        for frame in frames:
            await self._send(self._parser.play(frame))
            due = max(due + FRAME_SECONDS, loop.time() - _MOST_CATCHING_UP_SECONDS)
            await asyncio.sleep(due - loop.time())
            while self._parser.is_held:
                await asyncio.sleep(PAUSE_SECONDS)
                due = loop.time()
        self.first_leg.close()

    async def _listen_until_fault(self) -> StreamRefusedError | CallError | None:
        try:
            with IdleTimer(PAUSE_SECONDS) as timer:
                await self._listen(timer)
        except CallError as fault:
            log.warning("a call over %s was ended: %s", self._parser.source, fault)
            if not self._legs:  # A `status` needs a stream, even one with a random id.
                await self.open(Open(self._parser.named))
            for feed in self._legs.values():
                self._report(feed, fault.code, str(fault))
            return fault
        if not self._legs and self._parser.named:  # It hung up before a word, and is still owed a decision.
            await self.open(Open(self._parser.named))
        return None

    async def _listen(self, timer: IdleTimer) -> None:
        """Waits are counted in turns, not by the clock, so that our own delay is never blamed on the switch."""
        idle_seconds = self._admission.settings.idle_seconds
        turns = pauses = 0
        while not await self._is_over():
            turns += 1
            if not self._legs and turns * PAUSE_SECONDS > _START_SECONDS:
                raise CallError("stalled", f"the switch connected, but began no call in {_START_SECONDS} s")
            try:
                message = await timer.wait(self._connection.receive())
            except TimeoutError:
                await self._handle(self._parser.pause())
                pauses = 0 if self._is_paused_in_time or self._is_waited_for else pauses + 1
                if pauses * PAUSE_SECONDS >= idle_seconds:
                    raise CallError("stalled", f"nothing came for {idle_seconds:g} s (calls.idle_seconds)") from None
                continue
            except ConnectionError:
                message = None
            if message is None:
                return await self._handle(self._parser.finish())
            await self._handle(self._parser.receive(message))
            pauses = 0
        return None

    async def _is_over(self) -> bool:
        """A switch sends fifty messages a second, so asking after each is prompt enough."""
        if self._has_hung_up or not self._legs:
            return self._has_hung_up
        while self._decisions:
            await self._send(self._parser.announce(self._decisions.pop(0)))
        return self.first_leg.is_closing

    async def _handle(self, signals: Iterable[Signal]) -> None:
        for signal in signals:
            if isinstance(signal, Audio):
                await self._legs[signal.leg].write(signal.samples, signal.rate)
            elif isinstance(signal, Open):
                await self.open(signal)
            elif isinstance(signal, Key):
                if feed := self._legs.get(INBOUND):
                    feed.press(signal.name)
            elif isinstance(signal, Fault):
                if not self._legs:
                    raise CallError(signal.code, signal.message)
                self._report(self._legs.get(signal.leg, self.first_leg), signal.code, signal.message)
            elif isinstance(signal, Reply):
                await self._send(signal.message)
            else:
                self._has_hung_up = True
                return

    async def _send(self, message: Message | None) -> None:
        """A switch that has gone, or does not read, is noticed by its silence."""
        if message is not None:
            with suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(PAUSE_SECONDS):
                    await self._connection.send(message)

    @property
    def _is_paused_in_time(self) -> bool:
        """A switch may send nothing during its own announcement. The deadline still ends a call that was left so."""
        return bool(self._legs) and self.first_leg.is_paused and self.first_leg.asked_at is not None

    @property
    def _is_waited_for(self) -> bool:
        """A call on hold, or one whose attendant will end it."""
        return self._parser.is_held or self._attendant is not None

    @property
    def first_leg(self) -> Feed:
        return next(iter(self._legs.values()))

    @staticmethod
    def _report(feed: Feed, code: str, message: str) -> None:
        metrics.CALL_FAULTS.labels(code).inc()
        feed.report(code, message, once=True)
