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
_NICENESS = {SLOW: 5, LATER: 9, TRANSCRIPT: 17, UPLOAD: 17}


class ThreadPool(Workers):
    def __init__(
        self,
        path: str,
        count: int,
        tasks: asyncio.TaskGroup,
        after: Callable[[Job], None],
        yields_to: "ThreadPool | None" = None,
    ) -> None:
        """`after` is called each time that the engine has been given a result.

        Each job of the pool that it `yields_to` keeps two of its threads idle: one for that job's core, and one for the
        fast path's.
        """
        self.executor = ThreadPoolExecutor(count, path, set_priority, (path,))
        self._path, self._tasks, self._after = path, tasks, after
        self._count, self._busy, self._yields_to = count, 0, yields_to
        self._has_finished = asyncio.Event()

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
            self._busy -= 1
            self._has_finished.set()
            then(running.result)
            self._after(cost)

        self._busy += 1
        running = self.executor.submit(measured)
        self._tasks.create_task(finish())

    async def until_idle(self) -> None:
        while not self.idle:
            self._has_finished.clear()
            await self._has_finished.wait()

    @property
    def idle(self) -> int:
        yielded = 2 * self._yields_to._busy if self._yields_to else 0
        return max(self._count - self._busy - yielded, 0)


def set_priority(path: str) -> None:
    """Of this thread. On a busy machine, updates come first, then first decisions, then later looks, then the rest."""
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(_NICENESS.get(path, 0))
