"""The page's spectrograms. Nothing is computed for a stream that no page is showing."""

import asyncio
import io
import struct
from collections import deque
from collections.abc import Generator
from contextlib import suppress

import numpy as np
from fastapi import APIRouter, HTTPException, Request, Response, WebSocket, WebSocketDisconnect
from numpy.typing import NDArray

from earmark.audio.files import Recording
from earmark.audio.resample import Resampler
from earmark.common.tasks import race
from earmark.common.units import FRAME_SAMPLES, HOPS_PER_SECOND, RATE, Floats
from earmark.errors import AudioError
from earmark.features.mel import BANDS, WINDOW_SAMPLES, log_mel
from earmark.http.services import Injected
from earmark.http.uploads import Admitted, check_length, receive
from earmark.http.websockets import until_disconnected
from earmark.publish.hub import Subscriber

router = APIRouter()

COLUMNS_PER_SECOND = 50
MOST_COLUMNS = 4096
_COLUMN_SAMPLES = RATE // COLUMNS_PER_SECOND
_QUEUED_HOPS = 50
_DARKEST = np.linspace(-5.5, -7, BANDS)
"""In log10 power. Speech is weaker in the higher bands."""
_DECADES = 6.5


class Columns:
    """Turns audio at the engine's rate, cut anywhere, into a byte for each band of each column."""

    def __init__(self) -> None:
        self._rest: Floats = np.zeros(WINDOW_SAMPLES - FRAME_SAMPLES, np.float32)

    def __call__(self, samples: Floats) -> NDArray[np.uint8]:
        samples = np.concatenate([self._rest, samples])
        count = (len(samples) - WINDOW_SAMPLES + FRAME_SAMPLES) // _COLUMN_SAMPLES
        self._rest = samples[count * _COLUMN_SAMPLES :]
        if not count:
            return np.zeros((0, BANDS), np.uint8)
        frames = _COLUMN_SAMPLES // FRAME_SAMPLES
        levels = log_mel(samples[None])[0, : count * frames].reshape(count, frames, BANDS).mean(axis=1)
        return (255 * np.nan_to_num((levels - _DARKEST) / _DECADES).clip(0, 1)).astype(np.uint8)


@router.websocket("/v1/spectrogram")
async def live(socket: WebSocket, services: Injected, stream: str = "", past: bool = False) -> None:
    """A message for each hop: its first column's number as a little-endian uint32, then its columns.

    With `past`, it begins with what has been drawn of the last minute for any client that asked for it too.
    Of a stream that has ended, that is all that it sends.
    """
    shown, view = services.runner.feed(stream), services.hub.overview.latest(stream)
    if not (shown or past):
        raise HTTPException(404, f"no open stream is named {stream!r}")
    drawn = view.spectra if past and view and not (shown and view.end) else deque(maxlen=0)

    async def send_past() -> None:
        for _, message in [*drawn]:
            await socket.send_bytes(message)

    if not shown:
        await socket.accept()  # Even with nothing to send, since a browser logs a refusal as an error.
        with suppress(WebSocketDisconnect):
            await send_past()
            await socket.close()
        return
    hops: asyncio.Queue[tuple[int, Floats]] = asyncio.Queue(_QUEUED_HOPS)

    def tap(number: int, samples: Floats) -> None:
        if not hops.full():  # A slow page gets a gap.
            hops.put_nowait((number, samples))

    async def send() -> None:
        columns = Columns()
        await send_past()
        while True:
            hop, samples = await hops.get()
            first = hop * COLUMNS_PER_SECOND // HOPS_PER_SECOND
            message = struct.pack("<I", first % 2**32) + columns(samples).tobytes()
            if not drawn or hop > drawn[-1][0]:
                drawn.append((hop, message))
            await socket.send_bytes(message)

    async def close_at_end(ending: Subscriber) -> None:
        await anext(aiter(ending), None)
        await socket.close()

    with services.hub.subscribed(Subscriber(stream, {"end"})) as ending:
        await socket.accept()
        with shown.tapped(tap), suppress(WebSocketDisconnect):
            await race(send(), close_at_end(ending), until_disconnected(socket))


@router.get("/v1/spectrogram", status_code=204, include_in_schema=False)
async def may_watch() -> None:
    """The guard answers this as it would the WebSocket, whose refusal a browser hides from the page."""


@router.post("/v1/spectrogram", include_in_schema=False)
async def whole(request: Request, uploads: Admitted, name: str = "upload", channel: int | None = None) -> Response:
    """The columns of the file in the body, or of one of its channels, counted from 1."""
    overview = _Overview()
    async for _ in uploads.run(overview.draw(await receive(request), name, channel), request):
        pass
    headers = {"Columns-Per-Second": str(COLUMNS_PER_SECOND / overview.stride), "Channels": str(overview.channels)}
    return Response(overview.columns.tobytes(), headers=headers, media_type="application/octet-stream")


class _Overview:
    """Every so-manyth column of a recording, so that any length fits in `MOST_COLUMNS`."""

    def __init__(self) -> None:
        self.columns: NDArray[np.uint8] = np.zeros((0, BANDS), np.uint8)
        self.stride = self.channels = 1

    def draw(self, upload: io.BytesIO, name: str, channel: int | None) -> Generator[None, None, None]:
        """Pauses after each piece."""
        with upload, Recording(upload, name) as recording:
            self.channels = recording.channels
            if channel is not None and not 1 <= channel <= self.channels:
                raise AudioError(f"{recording.name}: has no channel {channel}")
            resample, columns, seen = Resampler(recording.rate, RATE), Columns(), 0
            for piece in (piece[:, channel - 1] for piece in recording.by_channel()) if channel else recording:
                new = columns(resample(np.ascontiguousarray(piece)))
                self.columns = np.concatenate([self.columns, new[-seen % self.stride :: self.stride]])
                seen += len(new)
                check_length(max(recording.seconds, seen / COLUMNS_PER_SECOND))
                while len(self.columns) > MOST_COLUMNS:
                    self.columns, self.stride = self.columns[::2], 2 * self.stride
                yield
