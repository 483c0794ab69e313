"""Threads for the models, whose work is done outside the interpreter's lock."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import TypeVar

from earmark.engine.workers import Outcome, Workers
from earmark.monitoring import metrics

T = TypeVar("T")
FAST, SLOW, LATER, TRANSCRIPT, UPLOAD = "fast", "look", "later-look", "transcript", "upload"
"""As the metrics call the paths."""
_NICENESS = {SLOW: 3, LATER: 13, TRANSCRIPT: 17, UPLOAD: 17}


class ThreadPool(Workers):
    def __init__(self, path: str, count: int, tasks: asyncio.TaskGroup, after: Callable[[], None]) -> None:
        """`path` labels its metrics. `after` is called each time that the engine has been given a result."""
        self._is_slow = path in (SLOW, LATER)
        self.executor = ThreadPoolExecutor(count, path, set_priority, (path,))
        self._cpu, self._tasks, self._after = metrics.MODEL_CPU.labels(path), tasks, after
        self._free = count

    def start(self, job: Callable[[], T], then: Callable[[Outcome[T]], None]) -> None:
        self._free -= 1
        self._tasks.create_task(self._finish(self.executor.submit(self._measured, job), then))

    async def _finish(self, running: Future[T], then: Callable[[Outcome[T]], None]) -> None:
        with suppress(Exception):  # It is for `then` to deal with.
            await asyncio.wrap_future(running)
        self._free += 1
        then(running.result)
        self._after()

    @property
    def idle(self) -> int:
        return max(self._free, 0)

    def _measured(self, job: Callable[[], T]) -> T:
        began = time.thread_time()
        try:
            with metrics.SCORING_SECONDS.time() if self._is_slow else nullcontext():
                return job()
        finally:
            self._cpu.inc(time.thread_time() - began)


def set_priority(path: str) -> None:
    """Of this thread. On a busy machine, updates come first, then first decisions, then later looks, then the rest."""
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(_NICENESS.get(path, 0))
