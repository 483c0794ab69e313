"""Running and stopping tasks that call nats-py."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Self

from nats.aio.msg import Msg

log = logging.getLogger(__name__)

_LARGEST_CREW = 256


async def race(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run jobs until one returns or raises."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        first = next(task for task in tasks if task.done())
    finally:
        await stop(*tasks)
    first.result()


async def stop(*tasks: asyncio.Task[Any]) -> None:
    """Cancel until they are done: nats-py, like Python 3.11's `wait_for`, can swallow a cancellation."""
    everything = asyncio.gather(*tasks, return_exceptions=True)
    interruption = None
    while not everything.done():
        for task in tasks:
            task.cancel()
        try:
            await asyncio.wait([everything], timeout=0.1)
        except asyncio.CancelledError as error:
            interruption = error
    if interruption:
        raise interruption


class Crew:
    """Serves requests side by side until its `async with` block ends. One that fails or is left out times out."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def each(self, serve: Callable[[Msg], Coroutine[Any, Any, None]]) -> Callable[[Msg], Awaitable[None]]:
        """The callback for a subscription."""

        async def start(request: Msg) -> None:
            if len(self._tasks) < _LARGEST_CREW:
                self._tasks.add(task := asyncio.create_task(serve(request)))
                task.add_done_callback(self._finish)

        return start

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await stop(*self._tasks)

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            log.debug("another replica's request was given up: %r", error)
