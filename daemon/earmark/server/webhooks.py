"""Posts events to the configured URLs, signed as Standard Webhooks describes."""

import asyncio
import base64
import hmac
import logging
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import httpx

from earmark.errors import SettingsError
from earmark.events import Event
from earmark.server import metrics
from earmark.server.hub import Hub
from earmark.server.runner import Runner
from earmark.settings import WebhookSettings

log = logging.getLogger(__name__)

RETRY_SECONDS = (0.25, 1, 4, 15)
_TIMEOUT_SECONDS = 5
_MOST_AT_ONCE, _MOST_PENDING = 16, 1000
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
async def posting(hub: Hub, runner: Runner, settings: WebhookSettings) -> AsyncIterator[None]:
    """On the way out, what is pending gets a moment to be delivered."""
    if not settings.urls:
        yield
        return

    def report(event: Event, message: str) -> None:
        log.warning("%s (stream %r)", message, event.stream)
        metrics.WEBHOOKS.labels("failed").inc()
        if event.type not in ("status", "end") and (feed := runner.feed(event.stream)):
            feed.report("webhook-failed", message)

    limits = httpx.Limits(max_connections=None)  # Each receiver has its own limit, so that none starves another.
    async with httpx.AsyncClient(limits=limits, trust_env=False, timeout=None) as client:
        receivers = [_Receiver(client, httpx.URL(str(url)), settings, report) for url in settings.urls]
        hub.sinks.extend(receiver.offer for receiver in receivers)
        try:
            yield
        finally:
            await asyncio.gather(*(receiver.flush() for receiver in receivers))


class _Receiver:
    """A stream's events reach it in order, and never wait for another stream's retries."""

    def __init__(
        self, client: httpx.AsyncClient, url: httpx.URL, settings: WebhookSettings, report: Callable[[Event, str], None]
    ) -> None:
        self._client, self._url, self._settings, self._report = client, url, settings, report
        self._key = signing_key(settings)
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._pending: set[asyncio.Task[None]] = set()
        self._latest: dict[str, asyncio.Task[None]] = {}

    def offer(self, event: Event, text: str) -> None:
        if event.type not in self._settings.types:
            return
        if len(self._pending) >= _MOST_PENDING:
            self._give_up(event, f"{_MOST_PENDING} others are waiting")
            return
        task = asyncio.create_task(self._deliver(event, text.encode(), after=self._latest.get(event.stream)))
        self._latest[event.stream] = task
        self._pending.add(task)
        task.add_done_callback(partial(self._forget, event.stream))

    async def flush(self) -> None:
        if self._pending:
            _, late = await asyncio.wait(self._pending, timeout=_FLUSH_SECONDS)
            for task in late:
                task.cancel()
            if late:
                log.warning("stopping with %d webhooks to %s undelivered", len(late), self._url.host)

    def _forget(self, stream: str, task: asyncio.Task[None]) -> None:
        self._pending.remove(task)
        if self._latest.get(stream) is task:
            del self._latest[stream]

    async def _deliver(self, event: Event, body: bytes, after: asyncio.Task[None] | None) -> None:
        if after:
            await asyncio.wait([after])
        message_id = f"msg_{uuid.uuid4().hex}"
        for wait in (0, *RETRY_SECONDS):
            await asyncio.sleep(wait)
            try:
                status = await self._post(message_id, body)
            except (httpx.HTTPError, TimeoutError) as error:
                cause = f"it could not be reached ({type(error).__name__})"
                continue
            if httpx.codes.is_success(status):
                metrics.WEBHOOKS.labels("delivered").inc()
                return
            cause = f"it answered {status}"
            if not httpx.codes.is_server_error(status) and status not in _WORTH_RETRYING:
                break
        self._give_up(event, cause)

    async def _post(self, message_id: str, body: bytes) -> int:
        async with self._slots, asyncio.timeout(_TIMEOUT_SECONDS):
            now = int(time.time())
            digest = hmac.digest(self._key, f"{message_id}.{now}.".encode() + body, "sha256")
            headers = {
                "content-type": "application/json",
                "webhook-id": message_id,
                "webhook-timestamp": str(now),
                "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
            }
            async with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                return response.status_code  # The body is not read: it could be of any size.

    def _give_up(self, event: Event, cause: str) -> None:
        # The rest of a URL may be a secret.
        self._report(event, f"a {event.type} was not delivered to the webhook at {self._url.host}: {cause}")
