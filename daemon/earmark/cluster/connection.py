"""Connections to NATS, and JetStream's key-value buckets.

A broken connection is not mended. The replica starts over on a new one, so recovery takes the same path as joining.
"""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, Self
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StreamConfig
from nats.js.errors import APIError, BucketNotFoundError
from nats.js.kv import KeyValue

from earmark.cluster.settings import ClusterSettings
from earmark.common.tasks import race, stop
from earmark.errors import SettingsError, naming_file

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 3
LARGEST_PAYLOAD_BYTES = 512 << 10
"""Half of what a NATS server takes by default."""
NATS_ERRORS = (nats.errors.Error, OSError)
"""What nats-py raises. Timeouts are among them."""
_MOST_TASKS = 256


def cause(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, APIError):
        return error.description or "it is off, or has no quorum"
    return str(error).removeprefix("nats: ") or type(error).__name__


class NatsConnection:
    def __init__(self, settings: ClusterSettings) -> None:
        self._urls = [_checked(url.get_secret_value(), number) for number, url in enumerate(settings.nats, 1)]
        with naming_file(f"cluster.ca_file: {settings.ca_file}", SettingsError):
            self._tls = ssl.create_default_context(cafile=settings.ca_file) if settings.ca_file else None

    async def use(self, name: str, work: Callable[[Client], Coroutine[Any, Any, None]]) -> None:
        """Connect, and work until that fails. Raises the cause."""
        client, closed = Client(), asyncio.Event()
        faults: list[Exception] = []

        async def on_error(error: Exception) -> None:
            faults[:] = [error]
            log.debug("NATS: %s", cause(error))

        async def on_close() -> None:
            closed.set()

        async def until_closed() -> NoReturn:
            await closed.wait()
            raise client.last_error or nats.errors.ConnectionClosedError

        try:
            await client.connect(
                self._urls,
                name=name,
                tls=self._tls,
                error_cb=on_error,
                closed_cb=on_close,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                pending_size=0,  # `publish` then never waits. Whoever sends much waits for `flush`.
            )
            await race(work(client), until_closed())
        except nats.errors.NoServersError as error:
            raise (faults or [error])[0] from None
        finally:
            with suppress(*NATS_ERRORS):
                await asyncio.wait_for(client.close(), 1)


def _checked(url: str, number: int) -> str:
    """The message leaves the URL out, since it may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0 and parts.path in ("", "/"):
            return url
    raise SettingsError(f"cluster.nats: URL {number} is not like nats://host:4222 or tls://user:password@host:4222")


class RequestTasks:
    """Serves requests side by side until its `async with` block ends. One that fails or is left out times out."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def each(self, serve: Callable[[Msg], Coroutine[Any, Any, None]]) -> Callable[[Msg], Awaitable[None]]:
        """The callback for a subscription."""

        async def start(request: Msg) -> None:
            if len(self._tasks) < _MOST_TASKS:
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


def stream_of(bucket: str) -> str:
    return f"KV_{bucket}"


async def open_bucket(
    jetstream: JetStreamContext, bucket: str, copies: int, *, seconds: float | None = None, history: int = 1
) -> KeyValue:
    """The first replica to come makes it. A value lasts for `seconds` after it is written, or for good."""
    with suppress(BucketNotFoundError):
        return await jetstream.key_value(bucket)
    # What `create_key_value` makes, except that a value can be erased, and is always read from the leader.
    config = StreamConfig(
        name=stream_of(bucket),
        subjects=[f"$KV.{bucket}.>"],
        max_msgs_per_subject=history,
        max_age=seconds,
        num_replicas=copies,
        discard=DiscardPolicy.NEW,
        allow_rollup_hdrs=True,
    )
    await jetstream.add_stream(config)
    return await jetstream.key_value(bucket)


@asynccontextmanager
async def watching(bucket: KeyValue, *, history: bool = False) -> AsyncIterator[AsyncIterator[KeyValue.Entry | None]]:
    """What it holds, then None, then each new value."""
    watcher = await bucket.watchall(include_history=history, inactive_threshold=30)
    try:
        yield watcher
    finally:
        with suppress(*NATS_ERRORS):
            await watcher.stop()  # type: ignore[no-untyped-call]
