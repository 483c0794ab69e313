"""The one thread on which pushed streams do their work, so that none of it falls to a program's own event loop."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
_starting = threading.RLock()
"""The garbage collector may submit a job in the middle of another's submission."""


def submit(job: Coroutine[Any, Any, T]) -> Future[T]:
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(job, loop)


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """A forked process needs its own, as it inherits no thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="earmark", daemon=True).start()
    return loop
