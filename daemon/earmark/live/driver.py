"""Runs an engine in real time, on an event loop: the daemon's own, or a worker's.

Its methods take nothing that cannot cross to another process, and only the coroutines among them give an answer.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial

from earmark.audio.level import is_audible
from earmark.common.units import Floats
from earmark.engine.engine import Engine, Priority
from earmark.engine.settings import EngineSettings
from earmark.engine.stream import Stream, StreamSpec
from earmark.errors import ModelError, StoreError
from earmark.events import FORGOTTEN, End
from earmark.live.progress import Job, Progress, TappedHop
from earmark.live.thread_pool import FAST, LATER, SLOW, TRANSCRIPT, ThreadPool
from earmark.live.wall_clock import WallClock
from earmark.vad.prompts import Prompts

log = logging.getLogger(__name__)

_GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS = 0.003, 0.06
_MOST_HOPS = 5
"""Of one stream in a batch, so that a recording does not hold calls up."""


class Driver:
    def __init__(self, engine: Engine, threads: int, deliver: Callable[[Progress], None]) -> None:
        self._engine, self._deliver, self._progress = engine, deliver, Progress()
        self._tasks = asyncio.TaskGroup()
        self._fast = ThreadPool(FAST, max(1, threads // 2), self._tasks, self._after_job)
        self._slow = ThreadPool(SLOW, threads, self._tasks, self._after_job)
        # Low priority alone is not enough: a thread that is set aside may hold the interpreter's lock.
        self._later = ThreadPool(LATER, threads, self._tasks, self._after_job, yields_to=self._slow)
        # A busy switch always has undecided calls, so ends that yielded to them would pile up.
        self._closing = ThreadPool(LATER, threads, self._tasks, self._after_job)
        self._transcribing = ThreadPool(TRANSCRIPT, max(1, threads // 2), self._tasks, self._after_job)
        self._clocks: dict[Stream, WallClock] = {}
        self._work = asyncio.Event()

    async def run(self) -> None:
        with ExitStack() as stack:
            for pool in (self._fast, self._slow, self._later, self._closing, self._transcribing):
                stack.enter_context(pool.executor)
            async with self._tasks:
                while True:
                    await self._work.wait()
                    await self._fast.until_idle()
                    self._work.clear()
                    began = time.monotonic()
                    self._engine.start_batch(self._fast, _MOST_HOPS, ahead=_MOST_HOPS)
                    self._catch_up()
                    live = sum(not stream.is_offline for stream in self._clocks)
                    # A moment's wait puts more calls' hops into one batch.
                    gather = min(live * _GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS) * (live > 1)
                    await asyncio.sleep(began + gather - time.monotonic())

    def flush(self) -> None:
        """Deliver what has happened so far."""
        progress, self._progress = self._progress, Progress()
        streams = self._engine.streams.copy()
        progress.events, progress.skipped_windows = self._engine.take_events(), self._engine.take_skipped()
        for event in progress.events:
            if isinstance(event, End):
                self._clocks.pop(streams[event.stream]).stop()
        if progress.events or progress.jobs or progress.waits:
            self._deliver(progress)

    def open(self, spec: StreamSpec, is_timed: bool = True) -> None:
        """Unless it `is_timed`, a wait for its audio runs no timeout."""
        stream = self._engine.open(spec)
        stream.is_offline, stream.contains_faults = False, True
        stream.wake_by(partial(asyncio.get_running_loop().call_soon_threadsafe, self._work.set))
        self._clocks[stream] = WallClock(stream, self._work.set, runs=is_timed)

    def add(self, name: str, samples: Floats, rate: int, is_recording: bool) -> None:
        if stream := self._changing(name):
            stream.is_offline, self._clocks[stream].idle_checks = is_recording, 0
            stream.feed(samples, rate)

    def add_outbound(self, name: str, samples: Floats, rate: int) -> None:
        if not (stream := self._engine.streams.get(name)):
            return
        awaited, clock = stream.input.awaiting_outbound, self._clocks[stream]
        with stream.contained():
            stream.input.add_outbound(samples, rate)
        if clock.idle_checks and is_audible(samples):  # A silent caller's leg may send nothing during a prompt.
            clock.idle_checks = 0
        if stream.input.awaiting_outbound < awaited or stream.has_ended:
            self._work.set()

    def pause(self, name: str, is_paused: bool) -> None:
        if stream := self._changing(name):
            stream.input.pause(is_paused)
            self._clocks[stream].idle_checks = 0

    def press(self, name: str, key: str) -> None:
        """It counts until the deadline, by the clock, as a line may be silent meanwhile."""
        if (stream := self._changing(name)) and not self._clocks[stream].is_past_deadline():
            stream.press(key)

    async def forget(self, name: str) -> None:
        if stream := self._changing(name):
            stream.report(FORGOTTEN, "what was heard so far is set aside; a new decision will follow")
            stream.forget()
            self._clocks[stream].restart()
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
        return sum(stream.slow_path.wanted is not None for stream in self._clocks)

    async def refresh_voices(self) -> None:
        with suppress(StoreError):  # The daemon reports it.
            await asyncio.to_thread(self._engine.models.registry.refresh)

    async def load_optional_models(self, names: Collection[str]) -> None:
        """A worker's own copies of those that the daemon has loaded since the worker was forked."""
        try:
            await asyncio.to_thread(self._engine.models.load_optional, self._engine.settings, names)
        except ModelError as error:
            log.warning("a worker goes on without a model: %s", error)

    def reconfigure(self, settings: EngineSettings, prompts: Prompts | None) -> None:
        self._engine.reconfigure(settings, prompts)

    def _changing(self, name: str) -> Stream | None:
        """The stream that is about to change, unless it has ended while the command was on its way."""
        self._work.set()
        return self._engine.streams.get(name)

    def _after_job(self, job: Job) -> None:
        self._progress.jobs.append(job)
        self._catch_up()
        self._work.set()

    def _catch_up(self) -> None:
        while True:
            self._progress.waits += self._engine.start_scoring(self._slow, Priority.UNDECIDED).values()
            self._engine.start_scoring(self._closing, Priority.CLOSING)
            self._engine.start_scoring(self._later, Priority.RECORDING, Priority.DECIDED)
            self._engine.start_transcribing(self._transcribing)
            if not self._engine.advance():
                break
            self._work.set()  # There may be room for more of its audio now.
        self.flush()
