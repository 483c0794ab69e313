"""The way between a pushed stream and its engine. Its coroutines run on the background thread."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

import numpy as np

from earmark.api.push.options import Options, call_parameters, metadata_of
from earmark.api.samples import Samples, as_frames, whole_array
from earmark.audio.downmix import Downmix
from earmark.common.controls import Command, Control
from earmark.common.units import Floats
from earmark.errors import AudioError, EarmarkError
from earmark.events import End, Event

_MOST_AHEAD_SECONDS = 1


class Channel(ABC):
    def __init__(self, rate: float, options: Options) -> None:
        self.rate, self.parameters, self.metadata = round(rate), call_parameters(options), metadata_of(options)
        self.has_outbound = bool(options.get("outbound"))
        self.events: deque[Event] = deque()
        """Those not read yet. Any thread may take them."""
        self.has_ended = self._is_open = self._is_closing = False
        self._fault: EarmarkError | None = None
        self._pushed, self._heard_seconds = 0, 0.0
        self._downmixes = Downmix(), Downmix()
        self._in_turn, self._changed = asyncio.Lock(), asyncio.Event()

    @abstractmethod
    async def _connect(self) -> None: ...

    @abstractmethod
    async def _send_audio(self, samples: Floats, outbound: Floats | None) -> None: ...

    @abstractmethod
    async def _send_control(self, control: Control) -> None: ...

    def is_settled(self) -> bool:
        """Whether the events of all that was sent have come, as far as can be known."""
        return True

    def legs(self, samples: Samples, outbound: Samples | None) -> tuple[Floats, Floats | None]:
        """Mono copies, made on the program's thread, since it may reuse its arrays."""
        heard = self._downmixes[0](as_frames(whole_array(samples)))
        if outbound is None:
            return heard, np.zeros_like(heard) if self.has_outbound else None
        if not self.has_outbound:
            raise AudioError("to push the outbound leg, open the stream with outbound=True")
        if len(played := self._downmixes[1](as_frames(whole_array(outbound)))) != len(heard):
            raise AudioError(f"the outbound leg has {len(played)} samples, and the caller's {len(heard)}; pad it")
        return heard, played

    async def open(self) -> None:
        async with self._in_turn:
            if not (self._is_open or self._is_closing):
                await self._connect()
                self._is_open = True

    async def push(self, samples: Floats, outbound: Floats | None, *, settles: bool = False) -> None:
        await self.open()
        async with self._in_turn:
            self._check()
            for start in range(0, len(samples), self.rate):
                await self._until(lambda: self._pushed / self.rate - self._heard_seconds <= _MOST_AHEAD_SECONDS)
                if not self.has_ended:
                    piece = slice(start, start + self.rate)
                    self._pushed += len(samples[piece])
                    await self._send_audio(samples[piece], None if outbound is None else outbound[piece])
            if settles:
                await self._until(self.is_settled)

    async def control(self, control: Control) -> None:
        """It takes effect after the audio so far."""
        await self.open()
        async with self._in_turn:
            self._check()
            await self._until(self.is_settled)
            if not self.has_ended:
                await self._send_control(control)

    async def close(self) -> None:
        async with self._in_turn:
            was_closing, self._is_closing = self._is_closing, True
            if not self._is_open:
                self.has_ended = True
                self.notify()
            elif not (was_closing or self.has_ended or self._fault):
                await self._send_control(Command(type="end"))
        await self._until(lambda: False)

    async def until_event(self) -> None:
        await self.open()
        await self._until(lambda: bool(self.events))

    def receive(self, event: Event) -> None:
        self.events.append(event)
        self._heard_seconds, self.has_ended = max(self._heard_seconds, event.time), isinstance(event, End)
        self.notify()

    def fail(self, fault: EarmarkError) -> None:
        self._fault = None if self.has_ended else fault
        self.notify()

    def notify(self) -> None:
        self._changed.set()

    def _check(self) -> None:
        if self._fault:
            raise self._fault
        if self._is_closing:
            raise EarmarkError("this stream has been closed")

    async def _until(self, holds: Callable[[], bool]) -> None:
        """Or until the end."""
        while not (self.has_ended or holds()):
            if self._fault:
                raise self._fault
            self._changed.clear()
            await self._changed.wait()
