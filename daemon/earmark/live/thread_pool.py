"""Threads for the models, whose work is done outside the interpreter's lock."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from earmark.engine.workers import Outcome, Workers
from earmark.live.progress import Job

T = TypeVar("T")
FAST, SLOW, LATER, TRANSCRIPT, UPLOAD = "fast", "look", "later-look", "transcript", "upload"
"""As the metrics call the paths."""
_NICENESS = {SLOW: 3, LATER: 13, TRANSCRIPT: 17, UPLOAD: 17}


class ThreadPool(Workers):
    def __init__(self, path: str, count: int, tasks: asyncio.TaskGroup, after: Callable[[Job], None]) -> None:
        """`after` is called each time that the engine has been given a result."""
        self.executor = ThreadPoolExecutor(count, path, set_priority, (path,))
        self._path, self._tasks, self._after = path, tasks, after
        self._free = count

    def start(self, job: Callable[[], T], then: Callable[[Outcome[T]], None]) -> None:
        cost = Job(self._path, 0, 0)

        def measured() -> T:
            nonlocal cost
            began, cpu = time.monotonic(), time.thread_time()
            try:
                return job()
            finally:
                cost = Job(self._path, time.thread_time() - cpu, time.monotonic() - began)

        async def finish() -> None:
            with suppress(Exception):  # It is for `then` to deal with.
                await asyncio.wrap_future(running)
            self._free += 1
            then(running.result)
            self._after(cost)

        self._free -= 1
        running = self.executor.submit(measured)
        self._tasks.create_task(finish())

    @property
    def idle(self) -> int:
        return max(self._free, 0)


def set_priority(path: str) -> None:
    """Of this thread. On a busy machine, updates come first, then first decisions, then later looks, then the rest."""
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(_NICENESS.get(path, 0))
