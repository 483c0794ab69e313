"""Tells a WebSocket peer that has died from one whose audio is being slowed."""

from typing import Any

from uvicorn.protocols.utils import ClientDisconnected
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol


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
