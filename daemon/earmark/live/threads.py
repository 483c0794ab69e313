"""Runs the engine's work on threads, outside the interpreter's lock, and brings the outcomes back to the loop."""

import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

from earmark.common.cores import background_threads
from earmark.engine.engine import Engine, Job
from earmark.engine.jobs import Purpose
from earmark.engine.workers import Outcome, T, Workers
from earmark.live.progress import Cost

_URGENT = Purpose.DECISION, Purpose.END


class _Run(NamedTuple):
    future: Future[Any]
    then: Callable[[Outcome[Any]], None]
    cost: Cost


class Threads(Workers, ExitStack):
    """A job cannot be interrupted, so one that can wait does not take the last of the `count` cores."""

    def __init__(self, count: int, wake: Callable[[], object]) -> None:
        """`wake` is called on any thread, once there is something to `collect`."""
        super().__init__()
        self._count, self._wake, self._finished = count, wake, deque[_Run]()
        self._running, self._most_transcripts = Counter[Purpose](), max(1, count // 2)
        self._pool = self.enter_context(ThreadPoolExecutor(count + 1, "job"))
        self._background = self.enter_context(background_threads(self._most_transcripts, "transcript"))
        """A transcript may take seconds, which is longer than any other job can wait."""

    def start(self, job: Callable[[], T], then: Callable[[Outcome[T]], None]) -> None:
        """A batch of hops, which waits for no other job."""
        self._submit(Job(job, then, Purpose.HOPS))

    def start_jobs(self, engine: Engine) -> None:
        while job := engine.next_job(self._purposes()):
            self._submit(job)

    def collect(self) -> list[Cost]:
        """Hand the engine what has finished."""
        runs = [self._finished.popleft() for _ in range(len(self._finished))]
        for future, then, cost in runs:
            self._running[cost.purpose] -= 1
            then(future.result)
        return [run.cost for run in runs]

    def _purposes(self) -> list[Purpose]:
        """Those that may start a job now. A batch of hops takes a core too, but never from the only urgent job."""
        running = self._running
        urgent = sum(running[purpose] for purpose in _URGENT)
        jobs = urgent + running[Purpose.CHECK]
        if not jobs or jobs + 1 < self._count:
            has_room = running[Purpose.TRANSCRIPT] < self._most_transcripts
            return [*_URGENT, Purpose.CHECK, *[Purpose.TRANSCRIPT] * has_room]
        return [*_URGENT] * (jobs + (urgent and running[Purpose.HOPS]) < self._count)

    def _submit(self, job: Job) -> None:
        def run() -> None:
            began, cpu, future = time.monotonic(), time.thread_time(), Future[Any]()
            try:
                future.set_result(job.work())
            except Exception as error:  # It is for `then` to deal with.
                future.set_exception(error)
            cost = Cost(job.purpose, time.monotonic() - began, time.thread_time() - cpu)
            self._finished.append(_Run(future, job.then, cost))
            self._wake()

        self._running[job.purpose] += 1
        (self._background if job.purpose is Purpose.TRANSCRIPT else self._pool).submit(run)
