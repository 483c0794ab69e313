"""Threads for the models, whose work is done outside the interpreter's lock."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from earmark.server import metrics

T = TypeVar("T")
R = TypeVar("R")


class Workers(ThreadPoolExecutor):
    def __init__(self, path: str, count: int, niceness: int = 0) -> None:
        super().__init__(count, path, _be_nice, (niceness,))
        self._cpu = metrics.MODEL_CPU.labels(path)
        self._count = count
        self._running: set[asyncio.Future[Any]] = set()

    @property
    def idle(self) -> int:
        """Whoever awaits a result may go on before its callbacks have run, and must find the worker free."""
        return max(self._count - sum(not running.done() for running in self._running), 0)

    def start(self, work: Callable[[T], R], given: T) -> "asyncio.Future[R]":
        running = asyncio.get_running_loop().run_in_executor(self, self._counted, work, given)
        self._running.add(running)
        running.add_done_callback(self._running.discard)
        return running

    def _counted(self, work: Callable[[T], R], given: T) -> R:
        began = time.thread_time()
        try:
            return work(given)
        finally:
            self._cpu.inc(time.thread_time() - began)


def _be_nice(niceness: int) -> None:
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(niceness)
