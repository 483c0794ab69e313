"""Drops connections whose peers have died or do nothing, but not one whose audio is being slowed."""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.utils import ClientDisconnected
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

_GOODBYE_SECONDS = 0.3


class ImpatientHttp(H11Protocol):
    """uvicorn's own would wait for ever for a request that never comes, or comes a byte at a time."""

    def __init__(self, idle_seconds: float, **options: Any) -> None:
        super().__init__(**options)
        self._idle_seconds = idle_seconds

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(self._idle_seconds, self._close_if_idle)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._deadline = self.loop.call_later(self._idle_seconds, self._close_if_idle)
        super().on_response_complete()

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        self._deadline.cancel()
        super().handle_websocket_upgrade(event)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        if self.transport.is_closing():  # TLS would wait for a goodbye that an idle client never says.
            self.loop.call_later(_GOODBYE_SECONDS, self.transport.abort)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


class PatientWebSocket(WebSocketsSansIOProtocol):
    """A pong queues behind the audio that was sent before it. So any data is a sign of life."""

    _has_heard = False

    def data_received(self, data: bytes) -> None:
        self._has_heard = True
        super().data_received(data)

    def keepalive_timeout(self) -> None:
        if self.ping_timeout and (self._has_heard or self.read_paused):
            self._has_heard = False
            self.pong_timer = self.loop.call_later(self.ping_timeout, self.keepalive_timeout)
        else:
            super().keepalive_timeout()
            self.transport.abort()  # A close would wait for the peer to read what is queued.

    async def send(self, message: Any) -> None:
        if self.close_sent:  # uvicorn would blame the application for a close of its own.
            raise ClientDisconnected
        await super().send(message)
