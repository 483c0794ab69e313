"""Posts events to the configured URLs, signed as Standard Webhooks describes."""

import asyncio
import base64
import hashlib
import hmac
import logging
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NoReturn

import httpx

from earmark.errors import SettingsError
from earmark.events import Event
from earmark.monitoring import metrics
from earmark.publish.hub import Hub
from earmark.publish.settings import WebhookSettings
from earmark.publish.webhook_spool import Delivery, Spool

log = logging.getLogger(__name__)

RETRY_SECONDS = (0.25, 1, 4)
_LATER_RETRY_SECONDS, _GIVE_UP_SECONDS = 15, 72 * 3600
_LATER_AT_ONCE, _REST_SECONDS = 4, 1
"""However many events wait, a receiver that is down gets only a few of these tries a second."""
_TIMEOUT_SECONDS = 5
_MOST_AT_ONCE, _MOST_STREAMS_AT_ONCE, _MOST_PENDING_BYTES = 16, 1000, 128 << 20
_FLUSH_SECONDS = 3
_WORTH_RETRYING = (408, 429)
_PREFIX = "whsec_"


def signing_key(settings: WebhookSettings) -> bytes:
    """Standard Webhooks writes a secret as `whsec_` and base64. Any other is its own key."""
    secret = settings.secret.get_secret_value() if settings.secret else ""
    try:
        key = base64.b64decode(secret[len(_PREFIX) :] + "==") if secret.startswith(_PREFIX) else secret.encode()
    except ValueError:
        raise SettingsError(f"webhook.secret: what follows {_PREFIX} must be base64") from None
    if settings.urls and not key:
        raise SettingsError("webhook.urls needs a secret: set EARMARK_WEBHOOK__SECRET, or `secret` in config.toml")
    return key


@asynccontextmanager
async def posting(
    hub: Hub, settings: WebhookSettings, folder: Path, on_failure: Callable[[str, str], None]
) -> AsyncIterator[None]:
    """It takes up what the last run left. On the way out, what is pending gets a moment to be delivered."""

    def report(delivery: Delivery, message: str) -> None:
        log.warning("%s (stream %r)", message, delivery.stream)
        metrics.WEBHOOKS.labels("failed").inc()
        if delivery.type not in ("status", "end"):
            on_failure(delivery.stream, message)

    spool = Spool(folder / "webhooks.sqlite")
    limits = httpx.Limits(max_connections=None)  # Each receiver has its own limit, so that none starves another.
    async with AsyncExitStack() as stack:
        stack.callback(asyncio.create_task(spool.keep_saving()).cancel)
        receivers = []
        if urls := dict.fromkeys(map(str, settings.urls)):
            client = await stack.enter_async_context(httpx.AsyncClient(limits=limits, trust_env=False, timeout=None))
            receivers = [_Receiver(client, httpx.URL(url), settings, spool, report) for url in urls]
        _resume(spool, receivers)
        metrics.WAITING_WEBHOOKS.set_function(lambda: sum(receiver.waiting for receiver in receivers))
        hub.sinks.extend(receiver.offer for receiver in receivers)
        try:
            yield
        finally:
            await asyncio.gather(*(receiver.stop() for receiver in receivers))
            is_saved = await spool.save()
            if waiting := sum(receiver.waiting for receiver in receivers):
                log.warning(
                    "%d events for webhooks %s", waiting, "wait for the next start" if is_saved else "may be lost"
                )


def _resume(spool: Spool, receivers: Iterable["_Receiver"]) -> None:
    by_name, orphans = {receiver.name: receiver for receiver in receivers}, 0
    for delivery in spool.read():
        if delivery.receiver in by_name:
            by_name[delivery.receiver].enqueue(delivery)
        elif _is_too_old(delivery):
            spool.remove(delivery)
        else:
            orphans += 1
    if orphans:
        log.warning("%d events wait for a webhook that is no longer in webhook.urls", orphans)


def _is_too_old(delivery: Delivery) -> bool:
    return time.time() - delivery.made_at > _GIVE_UP_SECONDS


class _Receiver:
    """A stream's events reach it in order, and never wait for another stream's retries."""

    def __init__(
        self,
        client: httpx.AsyncClient,
        url: httpx.URL,
        settings: WebhookSettings,
        spool: Spool,
        report: Callable[[Delivery, str], None],
    ) -> None:
        self._client, self._url, self._settings, self._spool, self._report = client, url, settings, spool, report
        self.name = hashlib.sha256(str(url).encode()).hexdigest()[:32]
        self._key = signing_key(settings)
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._pending: dict[str, deque[Delivery]] = {}
        """Each stream here is either being sent or overdue."""
        self._pending_bytes, self._is_failing = 0, False
        self._sending: set[asyncio.Task[None]] = set()
        self._overdue: asyncio.PriorityQueue[tuple[float, str]] = asyncio.PriorityQueue()
        self._retriers = [asyncio.create_task(self._retry_overdue()) for _ in range(_LATER_AT_ONCE)]

    @property
    def waiting(self) -> int:
        return sum(map(len, self._pending.values()))

    def offer(self, event: Event, text: str) -> None:
        if event.type not in self._settings.types:
            return
        delivery = Delivery(f"msg_{uuid.uuid4().hex}", self.name, event.stream, event.type, text.encode(), time.time())
        if self._pending_bytes + len(delivery.body) > _MOST_PENDING_BYTES:
            self._give_up(delivery, f"{_MOST_PENDING_BYTES >> 20} MiB of others are waiting")
        else:
            self._spool.add(delivery)
            self.enqueue(delivery)

    def enqueue(self, delivery: Delivery) -> None:
        self._pending_bytes += len(delivery.body)
        queue = self._pending.setdefault(delivery.stream, deque())
        queue.append(delivery)
        if len(queue) == 1:
            self._start(delivery.stream)

    async def stop(self) -> None:
        if self._sending:
            await asyncio.wait(self._sending, timeout=_FLUSH_SECONDS)
        tasks = [*self._retriers, *self._sending]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_FLUSH_SECONDS)

    def _start(self, stream: str) -> None:
        if len(self._sending) >= _MOST_STREAMS_AT_ONCE:
            self._overdue.put_nowait((time.monotonic(), stream))
        else:
            self._sending.add(task := asyncio.create_task(self._send(stream)))
            task.add_done_callback(self._sending.remove)

    async def _send(self, stream: str) -> None:
        waits = iter(RETRY_SECONDS)
        while stream in self._pending:
            if await self._try_first_of(stream):
                waits = iter(RETRY_SECONDS)
            elif wait := next(waits, None):
                await asyncio.sleep(wait)
            else:
                self._overdue.put_nowait((time.monotonic() + _LATER_RETRY_SECONDS, stream))
                return

    async def _retry_overdue(self) -> NoReturn:
        while True:
            due, stream = await self._overdue.get()
            await asyncio.sleep(due - time.monotonic())
            if not await self._try_first_of(stream):
                self._overdue.put_nowait((time.monotonic() + _LATER_RETRY_SECONDS, stream))
                await asyncio.sleep(_REST_SECONDS)
            elif stream in self._pending:
                self._start(stream)

    async def _try_first_of(self, stream: str) -> bool:
        """Whether that event is done with, for better or worse."""
        delivery = self._pending[stream][0]
        try:
            status = await self._post(delivery)
            cause, may_pass = f"it answered {status}", httpx.codes.is_server_error(status) or status in _WORTH_RETRYING
        except Exception as error:  # httpx lets some of TLS's errors through.
            status, cause, may_pass = 0, f"it could not be reached ({type(error).__name__})", True
        if may_pass and not _is_too_old(delivery):
            if not self._is_failing:
                log.warning("the webhook at %s is being tried again: %s", self._url.host, cause)
            self._is_failing = True
            return False
        self._spool.remove(self._pending[stream].popleft())
        self._pending_bytes -= len(delivery.body)
        if not self._pending[stream]:
            del self._pending[stream]
        self._is_failing &= bool(self._pending)
        if httpx.codes.is_success(status):
            metrics.WEBHOOKS.labels("delivered").inc()
        else:
            self._give_up(delivery, cause)
        return True

    async def _post(self, delivery: Delivery) -> int:
        async with self._slots, asyncio.timeout(_TIMEOUT_SECONDS):
            now = int(time.time())
            digest = hmac.digest(self._key, f"{delivery.id}.{now}.".encode() + delivery.body, "sha256")
            headers = {
                "content-type": "application/json",
                "webhook-id": delivery.id,
                "webhook-timestamp": str(now),
                "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
            }
            async with self._client.stream("POST", self._url, content=delivery.body, headers=headers) as response:
                return response.status_code  # The body is not read: it could be of any size.

    def _give_up(self, delivery: Delivery, cause: str) -> None:
        # The rest of a URL may be a secret.
        self._report(delivery, f"a {delivery.type} was not delivered to the webhook at {self._url.host}: {cause}")
