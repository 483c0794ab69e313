"""Threads for the models, whose work is done outside the interpreter's lock."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from earmark.server import metrics

T = TypeVar("T")
R = TypeVar("R")


class Workers(ThreadPoolExecutor):
    def __init__(self, path: str, count: int, niceness: int = 0) -> None:
        super().__init__(count, path, _be_nice, (niceness,))
        self._cpu = metrics.MODEL_CPU.labels(path)
        self.idle = count

    def start(self, work: Callable[[T], R], given: T) -> "asyncio.Future[R]":
        self.idle -= 1
        running = asyncio.get_running_loop().run_in_executor(self, self._counted, work, given)
        running.add_done_callback(self._rest)
        return running

    def _counted(self, work: Callable[[T], R], given: T) -> R:
        began = time.thread_time()
        try:
            return work(given)
        finally:
            self._cpu.inc(time.thread_time() - began)

    def _rest(self, _: object) -> None:
        self.idle += 1


def _be_nice(niceness: int) -> None:
    if sys.platform == "linux":  # Elsewhere it would apply to the whole process.
        os.nice(niceness)
