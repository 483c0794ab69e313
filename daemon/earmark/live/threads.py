"""Runs the engine's work on threads, outside the interpreter's lock, and brings the outcomes back to the loop."""

import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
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
    pool: Executor


class Threads(Workers, ExitStack):
    """A job cannot be interrupted, so only a lower priority can make it give way to the hops and the loop.

    That makes it give way to other programs too. So an urgent job gets it only when it takes the last core.
    """

    def __init__(self, count: int, wake: Callable[[], object]) -> None:
        """`wake` is called on any thread, once there is something to `collect`.

        A transcript may take seconds, so those have threads beyond the `count`.
        """
        super().__init__()
        self._count, self._wake, self._finished = count, wake, deque[_Run]()
        self._most_transcripts, self._running = max(1, count // 2), Counter[Purpose]()
        self._idle_in_foreground = max(1, count - 1)
        """For urgent jobs. The hops have one more thread there."""
        self._foreground = self.enter_context(ThreadPoolExecutor(self._idle_in_foreground + 1, "job"))
        self._background = self.enter_context(background_threads(count + self._most_transcripts, "background"))

    def start(self, job: Callable[[], T], then: Callable[[Outcome[T]], None]) -> None:
        """A batch of hops, which waits for no other job."""
        self._submit(self._foreground, Job(job, then, Purpose.HOPS))

    def start_jobs(self, engine: Engine) -> None:
        while job := engine.next_job(self._purposes()):
            is_first = job.purpose in _URGENT and self._idle_in_foreground > 0
            self._idle_in_foreground -= is_first
            self._submit(self._foreground if is_first else self._background, job)

    def collect(self) -> list[Cost]:
        """Hand the engine what has finished."""
        runs = [self._finished.popleft() for _ in range(len(self._finished))]
        for future, then, cost, pool in runs:
            self._running[cost.purpose] -= 1
            self._idle_in_foreground += cost.purpose in _URGENT and pool is self._foreground
            then(future.result)
        return [run.cost for run in runs]

    def _purposes(self) -> list[Purpose]:
        """Those that may start a job now. What can wait leaves a thread idle, for a caller who cannot."""
        jobs = sum(self._running[purpose] for purpose in (*_URGENT, Purpose.CHECK))
        later = [Purpose.CHECK] + [Purpose.TRANSCRIPT] * (self._running[Purpose.TRANSCRIPT] < self._most_transcripts)
        return [*_URGENT] * (jobs < self._count) + later * (jobs < max(1, self._count - 1))

    def _submit(self, pool: Executor, job: Job) -> None:
        def run() -> None:
            began, cpu, future = time.monotonic(), time.thread_time(), Future[Any]()
            try:
                future.set_result(job.work())
            except Exception as error:  # It is for `then` to deal with.
                future.set_exception(error)
            cost = Cost(job.purpose, time.monotonic() - began, time.thread_time() - cpu)
            self._finished.append(_Run(future, job.then, cost, pool))
            self._wake()

        self._running[job.purpose] += 1
        pool.submit(run)
