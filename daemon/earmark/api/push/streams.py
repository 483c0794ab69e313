"""The streams that `Classifier.open` and `connect` give, and their twins for asyncio."""

import asyncio
import weakref
from collections.abc import Coroutine
from concurrent import futures
from typing import Any, Self

from pydantic import ValidationError

from earmark.api.push.background import submit
from earmark.api.push.channel import Channel
from earmark.api.samples import Samples
from earmark.common.controls import Command, KeyPress
from earmark.errors import DaemonError, EarmarkError, explain
from earmark.events import Event

_FAILING_SECONDS = 1
"""How long an exception waits for its stream to end, so that the id is free for another try."""


class Stream:
    """Each method returns the events that have come since the last one did."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        _close_when_dropped(self, channel)
        submit(channel.open()).result()

    def push(self, samples: Samples, *, outbound: Samples | None = None) -> list[Event]:
        """Floats in -1..1 or integers, as `[samples]` or `[samples, channels]`, and what was played meanwhile."""
        return self._run(self._channel.push(*self._channel.legs(samples, outbound), settles=True))

    def pause(self) -> list[Event]:
        """What is pushed from now on is no evidence."""
        return self._run(self._channel.control(Command(type="pause")))

    def resume(self) -> list[Event]:
        return self._run(self._channel.control(Command(type="resume")))

    def forget(self) -> list[Event]:
        """Decide afresh, on what is pushed from now on."""
        return self._run(self._channel.control(Command(type="forget")))

    def press(self, key: str) -> list[Event]:
        """The caller has pressed a telephone's key."""
        return self._run(self._channel.control(key_press(key)))

    def close(self) -> list[Event]:
        """The last of them is the `End`."""
        submit(self._channel.close()).result()
        return self._take()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        closing = submit(self._channel.close())
        if failure:
            futures.wait([closing], _FAILING_SECONDS)
        else:
            closing.result()

    def _run(self, job: Coroutine[Any, Any, None]) -> list[Event]:
        try:
            submit(job).result()
        except DaemonError:
            if not self._channel.events:  # Or else the next call raises it.
                raise
        return self._take()

    def _take(self) -> list[Event]:
        return [self._channel.events.popleft() for _ in range(len(self._channel.events))]


class AsyncStream:
    """Iterate over it for its events, up to the `End`. Its methods are those of `Stream`."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        _close_when_dropped(self, channel)

    async def push(self, samples: Samples, *, outbound: Samples | None = None) -> None:
        """Waits only while the stream is over a second ahead of the analysis."""
        await _run(self._channel.push(*self._channel.legs(samples, outbound)))

    async def pause(self) -> None:
        await _run(self._channel.control(Command(type="pause")))

    async def resume(self) -> None:
        await _run(self._channel.control(Command(type="resume")))

    async def forget(self) -> None:
        await _run(self._channel.control(Command(type="forget")))

    async def press(self, key: str) -> None:
        await _run(self._channel.control(key_press(key)))

    async def close(self) -> None:
        """Waits until the `End` can be read."""
        await _run(self._channel.close())

    async def __aenter__(self) -> Self:
        await _run(self._channel.open())
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        closing = submit(self._channel.close())
        if not failure:
            await asyncio.wrap_future(closing)
        elif issubclass(failure, Exception):  # A cancelled task must not wait.
            await asyncio.to_thread(futures.wait, [closing], _FAILING_SECONDS)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._channel.events:
            await _run(self._channel.until_event())
        if not self._channel.events:
            raise StopAsyncIteration
        return self._channel.events.popleft()


async def _run(job: Coroutine[Any, Any, None]) -> None:
    await asyncio.wrap_future(submit(job))


def _close_when_dropped(stream: object, channel: Channel) -> None:
    weakref.finalize(stream, lambda: channel.has_ended or submit(channel.close())).atexit = False


def key_press(key: str) -> KeyPress:
    try:
        return KeyPress(digit=key)
    except ValidationError as error:
        raise EarmarkError(explain(error)) from None
