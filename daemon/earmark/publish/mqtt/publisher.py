"""Keeps a connection to the broker, and what waits for one. No stream waits for it."""

import asyncio
import hashlib
import socket
import ssl
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeAlias

from earmark.common.backoff import Backoff
from earmark.common.extras import needing
from earmark.common.tasks import race, stop
from earmark.errors import SettingsError, naming_file
from earmark.events import Event, Json
from earmark.monitoring.health import Condition, Health
from earmark.publish.hub import Hub
from earmark.publish.mqtt.messages import Message, Messages
from earmark.publish.settings import MqttSettings

with needing("mqtt"):
    import aiomqtt

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MOST_WAITING, _IN_FLIGHT = 10_000, 10
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 30
_KEEPALIVE_SECONDS, _LEAVING_SECONDS = 20, 2
_AT_LEAST_ONCE = 1
_Report: TypeAlias = Callable[[Condition], object]


class Publisher:
    def __init__(self, settings: MqttSettings) -> None:
        """Raises `SettingsError`."""
        assert settings.url
        self._settings, self._url, self._messages = settings, settings.url, Messages(settings)
        with naming_file(f"mqtt.authority: {settings.authority}", SettingsError):
            self._tls = ssl.create_default_context(cafile=settings.authority) if self._url.scheme == "mqtts" else None
        digest = hashlib.sha256(f"{socket.gethostname()} {settings.topic}".encode()).hexdigest()
        self._identifier = f"earmark{digest[:16]}"
        """The same after a restart. Every broker must accept 23 letters and digits."""
        self._events: deque[Message] = deque(maxlen=_MOST_WAITING)
        self._retained: dict[str, Message] = {}
        """A broker may have lost them when it comes back."""
        self._unsent: dict[str, Message] = {}
        """Of those. Only each topic's latest counts."""
        self._has_more, self._leaving, self._is_connected = asyncio.Event(), asyncio.Event(), False

    @asynccontextmanager
    async def publishing(self, hub: Hub, health: Health) -> AsyncIterator[None]:
        """The connection has its own loop and thread.

        aiomqtt needs a selector loop, but on Windows the daemon's cannot be one: it starts the microphone's process.
        """
        main, own = asyncio.get_running_loop(), asyncio.SelectorEventLoop()

        def offer(event: Event, text: Json) -> None:
            for message in self._messages.of(event, text):
                own.call_soon_threadsafe(self._add, message)

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: own) as runner:
                runner.run(self._run(lambda condition: main.call_soon_threadsafe(health.set, "mqtt", condition)))

        with ThreadPoolExecutor(1, "mqtt") as thread:
            running = main.run_in_executor(thread, run)
            hub.sinks.append(offer)
            try:
                yield
            finally:
                hub.sinks.remove(offer)
                own.call_soon_threadsafe(self._leaving.set)
                await running

    async def _run(self, report: _Report) -> None:
        self._add(self._messages.status(is_online=True))
        connecting = asyncio.create_task(self._stay_connected(report))
        await self._leaving.wait()
        self._add(self._messages.status(is_online=False))
        await asyncio.wait([connecting], timeout=_LEAVING_SECONDS * self._is_connected)
        await stop(connecting)

    def _add(self, message: Message) -> None:
        if message.retain:
            self._retained[message.topic] = self._unsent[message.topic] = message
        else:
            self._events.append(message)
        self._has_more.set()

    async def _stay_connected(self, report: _Report) -> None:
        backoff = Backoff(_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS)
        while not self._leaving.is_set():
            try:
                async with self._client() as client:
                    report(Condition(state="ok", message=f"MQTT: connected to {self._url}"))
                    backoff.reset()
                    self._unsent, self._is_connected = self._retained.copy(), True
                    await race(self._send_all(client), _until_lost(client))
            except aiomqtt.MqttError as error:
                self._is_connected = False
                report(Condition(state="failed", message=f"MQTT: {self._url}: {error}; trying again"))
                await asyncio.sleep(backoff.next_wait())

    def _client(self) -> aiomqtt.Client:
        will, password = self._messages.status(is_online=False), self._settings.password
        return aiomqtt.Client(
            (self._url.host or "").strip("[]"),
            self._url.port or _PORTS[self._url.scheme],
            username=self._settings.username,
            password=password.get_secret_value() if password else None,
            # With the same id, the broker drops a dead connection first, so its will cannot follow our `online`.
            identifier=self._identifier,
            will=aiomqtt.Will(will.topic, will.payload, _AT_LEAST_ONCE, retain=True),
            tls_context=self._tls,
            keepalive=_KEEPALIVE_SECONDS,
        )

    async def _send_all(self, client: aiomqtt.Client) -> None:
        while self._events or self._unsent or not self._leaving.is_set():
            self._has_more.clear()
            # These go first, so that there is always time for `offline`.
            batch = [self._unsent.pop(topic) for topic in [*self._unsent][:_IN_FLIGHT]]
            events = [self._events.popleft() for _ in range(min(len(self._events), _IN_FLIGHT - len(batch)))]
            if not (batch := batch + events):
                await self._has_more.wait()
            try:
                await asyncio.gather(*(client.publish(m.topic, m.payload, _AT_LEAST_ONCE, m.retain) for m in batch))
            except BaseException:
                self._events.extendleft(reversed(events))
                raise


async def _until_lost(client: aiomqtt.Client) -> None:
    """Nothing is subscribed to, so this only raises."""
    await anext(client.messages)
