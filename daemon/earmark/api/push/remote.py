"""Pushed streams that a daemon analyses, over `/v1/listen`."""

import asyncio
import json
import ssl
from contextlib import suppress
from typing import Any, Unpack

import numpy as np
from websockets.asyncio import client
from websockets.exceptions import ConnectionClosed

from earmark.api.address import DEFAULT_URL, Address
from earmark.api.push.channel import Channel
from earmark.api.push.options import Options
from earmark.api.push.streams import AsyncStream, Stream
from earmark.common.controls import Control
from earmark.common.units import Floats
from earmark.errors import DaemonError
from earmark.events import EVENT

_MOST_FRAMES = 2**15
"""Of one message, which keeps it under the daemon's least limit."""
_OPTIONS: dict[str, Any] = {"compression": None, "ping_interval": 5, "ping_timeout": 10, "close_timeout": 1}


def connect(
    url: str = DEFAULT_URL,
    *,
    rate: float,
    token: str | None = None,
    tls: ssl.SSLContext | None = None,
    **options: Unpack[Options],
) -> Stream:
    """As `Classifier.open`, but a daemon does the work. Raises `DaemonError` if it refuses, or is lost."""
    return Stream(_RemoteChannel(Address(url, token, tls), rate, options))


def connect_async(
    url: str = DEFAULT_URL,
    *,
    rate: float,
    token: str | None = None,
    tls: ssl.SSLContext | None = None,
    **options: Unpack[Options],
) -> AsyncStream:
    """`connect`, for asyncio."""
    return AsyncStream(_RemoteChannel(Address(url, token, tls), rate, options))


class _RemoteChannel(Channel):
    def __init__(self, address: Address, rate: float, options: Options) -> None:
        super().__init__(rate, options)
        query = {"rate": self.rate, "encoding": "f32le", "stream": options.get("stream")} | self.parameters
        query["metadata"] = json.dumps(self.metadata) if self.metadata else None
        query |= {"channels": 2, "outbound": True} if self.has_outbound else {}
        self._address, self._url = address, address.websocket("/v1/listen", query)

    async def _connect(self) -> None:
        with self._address.explained():
            self._socket = await client.connect(self._url, **_OPTIONS, **self._address.websocket_options)
        self._reading = asyncio.create_task(self._read())

    async def _read(self) -> None:
        fault = DaemonError(f"{self._address.url} closed the stream before its end")
        try:
            with self._address.explained():
                async with self._socket:
                    async for message in self._socket:
                        self.receive(EVENT.validate_json(message))
        except DaemonError as error:
            fault = error
        finally:
            self.fail(fault)

    async def _send_audio(self, samples: Floats, outbound: Floats | None) -> None:
        frames = (samples if outbound is None else np.stack([samples, outbound], axis=1)).astype("<f4")
        for start in range(0, len(frames), _MOST_FRAMES):
            await self._send(frames[start : start + _MOST_FRAMES].tobytes())

    async def _send_control(self, control: Control) -> None:
        await self._send(control.model_dump_json())

    async def _send(self, message: bytes | str) -> None:
        with suppress(ConnectionClosed):  # `_read` learns whether that is the stream's end or a fault.
            await self._socket.send(message)
