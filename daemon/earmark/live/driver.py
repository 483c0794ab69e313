"""Runs an engine in real time, on an event loop: the daemon's own, or a worker's.

Its methods take nothing that cannot cross to another process, and only the coroutines among them give an answer.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar

from earmark.audio.level import is_audible
from earmark.common.units import Floats
from earmark.engine.engine import Engine
from earmark.engine.models import LinePrompts
from earmark.engine.settings import EngineSettings
from earmark.engine.stream import Stream, StreamSpec
from earmark.errors import ModelError, StoreError
from earmark.events import FORGOTTEN
from earmark.live.progress import Progress, TappedHop
from earmark.live.threads import Threads
from earmark.live.wall_clock import WallClock

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS = 0.003, 0.05
_MOST_HOPS = 5
"""Of one stream in a batch, so that a recording does not hold calls up."""


class Driver:
    def __init__(self, engine: Engine, threads: int, deliver: Callable[[Progress], None]) -> None:
        self._engine, self._threads, self._deliver, self._progress = engine, threads, deliver, Progress()
        self._clocks: dict[str, WallClock] = {}
        self._live: set[str] = set()
        self._work, self._batch_at = asyncio.Event(), 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with Threads(self._threads, partial(loop.call_soon_threadsafe, self._work.set)) as threads:
            while True:
                await self._work.wait()
                self._work.clear()
                self._progress.costs += threads.collect()
                if time.monotonic() < self._batch_at:
                    self._await_batch()
                elif self._engine.start_batch(threads, _MOST_HOPS, ahead=_MOST_HOPS) and len(self._live) > 1:
                    # A moment's wait puts more calls' hops into the next batch.
                    gather = min(len(self._live) * _GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS)
                    self._batch_at = time.monotonic() + gather
                threads.start_jobs(self._engine)
                while self._engine.advance():
                    self._work.set()  # There may be room for more of its audio now.
                    threads.start_jobs(self._engine)
                self.flush()
                await asyncio.sleep(0)  # Or else a silent recording, which needs no thread, would keep the loop.

    def tell(self, method: "Method[P, None]", *arguments: P.args, **options: P.kwargs) -> None:
        method(self, *arguments, **options)

    async def ask(self, method: "Method[P, Awaitable[T]]", *arguments: P.args, **options: P.kwargs) -> T | None:
        return await method(self, *arguments, **options)

    def flush(self) -> None:
        """Deliver what has happened so far."""
        progress, self._progress = self._progress, Progress()
        progress.events, progress.skipped_windows = self._engine.take_events(), self._engine.take_skipped()
        for event in progress.events:
            if event.type == "end":
                self._clocks.pop(event.stream).stop()
                self._live.discard(event.stream)
        if progress.events or progress.costs:
            progress.queue_delay = self._engine.queue_delay
            self._deliver(progress)

    def open(self, spec: StreamSpec, is_timed: bool = True) -> None:
        """Unless it `is_timed`, a wait for its audio runs no timeout."""
        stream = self._engine.open(spec)
        stream.is_offline, stream.contains_faults = False, True
        stream.wake_by(partial(asyncio.get_running_loop().call_soon_threadsafe, self._work.set))
        self._clocks[spec.id] = WallClock(stream, self._work.set, runs=is_timed)

    def add(self, name: str, samples: Floats, rate: int, is_recording: bool) -> None:
        if stream := self._engine.streams.get(name):
            stream.is_offline, self._clocks[name].idle_checks = is_recording, 0
            (self._live.discard if is_recording else self._live.add)(name)
            stream.feed(samples, rate)
            self._await_batch()

    def add_outbound(self, name: str, samples: Floats, rate: int) -> None:
        if not (stream := self._engine.streams.get(name)):
            return
        awaited, clock = stream.input.awaiting_outbound, self._clocks[name]
        with stream.contained():
            stream.input.add_outbound(samples, rate)
        if clock.idle_checks and is_audible(samples):  # A silent caller's leg may send nothing during a prompt.
            clock.idle_checks = 0
        if stream.input.awaiting_outbound < awaited or stream.has_ended:
            self._await_batch()

    def pause(self, name: str, is_paused: bool) -> None:
        if stream := self._changing(name):
            stream.input.pause(is_paused)
            self._clocks[name].idle_checks = 0

    def press(self, name: str, key: str) -> None:
        """It counts until the deadline, by the clock, as a line may be silent meanwhile."""
        if (stream := self._changing(name)) and (stream.menu or not self._clocks[name].is_past_deadline()):
            stream.press(key)

    async def forget(self, name: str) -> None:
        if stream := self._changing(name):
            stream.report(FORGOTTEN, "what was heard so far is set aside; a new decision will follow")
            stream.forget()
            self._clocks[name].restart()
        self.flush()  # Other replicas must know before the router asks them.

    def report(self, name: str, code: str, message: str, once: bool) -> None:
        if stream := self._changing(name):
            stream.report(code, message, once=once)

    def close(self, name: str) -> None:
        if stream := self._changing(name):
            stream.close()

    def abort(self, name: str) -> None:
        if stream := self._changing(name):
            stream.abort()

    def tap(self, name: str, is_on: bool) -> None:
        """While it is on, the stream's audio comes with the progress."""

        def keep(number: int, samples: Floats) -> None:
            self._progress.hops.append(TappedHop(name, number, samples))

        if stream := self._engine.streams.get(name):
            stream.tap = keep if is_on else None

    async def voice_evidence(self, name: str, voice: str) -> list[Floats]:
        """There is none once the stream is closing, as the second pass may be at work on another thread."""
        stream = self._engine.streams.get(name)
        return stream.diarizer.evidence(voice) if stream and not stream.is_closing else []

    async def waiting_windows(self) -> int:
        return sum(stream.slow_path.wanted is not None for stream in self._engine.streams.values())

    async def refresh_voices(self) -> None:
        with suppress(StoreError):  # The daemon reports it.
            await asyncio.to_thread(self._engine.models.registry.refresh)

    async def load_optional_models(self, names: Collection[str]) -> None:
        """A worker's own copies of those that the daemon has loaded since the worker was forked."""
        try:
            for name in names:
                await asyncio.to_thread(self._engine.models.optional.load, name, log.debug)
        except ModelError as error:
            log.warning("a worker goes on without a model: %s", error)

    def reconfigure(self, settings: EngineSettings, prompts: LinePrompts) -> None:
        self._engine.reconfigure(settings, prompts)

    def _changing(self, name: str) -> Stream | None:
        """The stream that is about to change, unless it has ended while the command was on its way."""
        self._work.set()
        return self._engine.streams.get(name)

    def _await_batch(self) -> None:
        def wake() -> None:
            self._timer = None
            self._work.set()

        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._batch_at - time.monotonic(), wake)


Method: TypeAlias = Callable[Concatenate[Driver, P], T]


class DriverHandle(Protocol):
    """A driver in this process or in a worker, which is given `Driver`'s methods to call."""

    def tell(self, method: Method[P, None], *arguments: P.args, **options: P.kwargs) -> None: ...

    async def ask(self, method: Method[P, Awaitable[T]], *arguments: P.args, **options: P.kwargs) -> T | None:
        """None if its worker has died."""
