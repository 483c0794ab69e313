"""Running asyncio tasks side by side, and stopping them."""

import asyncio
from collections.abc import Coroutine
from typing import Any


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
