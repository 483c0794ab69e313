"""The page's spectrograms. Nothing is computed for a stream that no page is showing."""

import asyncio
import io
import struct
from contextlib import suppress
from threading import Event

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Request, Response, WebSocket, WebSocketDisconnect
from numpy.typing import NDArray

from earmark.audio.files import Recording
from earmark.audio.resample import Resampler
from earmark.features.mel import BANDS, WINDOW_SAMPLES, log_mel
from earmark.server.routes.classify import LONGEST_HOURS, _admitted, _receive
from earmark.server.routes.sockets import until_disconnected
from earmark.server.services import Injected
from earmark.server.subscriber import Subscriber
from earmark.units import FRAME_SAMPLES, HOPS_PER_SECOND, RATE, Floats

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
async def live(socket: WebSocket, services: Injected, stream: str) -> None:
    """A message for each hop: its first column's number as a little-endian uint32, then its columns."""
    if (heard := services.runner.stream(stream)) is None:
        raise HTTPException(404, f"no open stream is named {stream!r}")
    hops: asyncio.Queue[tuple[int, Floats]] = asyncio.Queue(_QUEUED_HOPS)

    def tap(seconds: float, samples: Floats) -> None:
        if not hops.full():  # A slow page gets a gap.
            hops.put_nowait((heard.intake.hops_taken - 1, samples))

    async def send() -> None:
        columns = Columns()
        while True:
            hop, samples = await hops.get()
            first = hop * COLUMNS_PER_SECOND // HOPS_PER_SECOND
            await socket.send_bytes(struct.pack("<I", first % 2**32) + columns(samples).tobytes())

    async def close_at_end(ending: Subscriber) -> None:
        await anext(aiter(ending), None)
        await socket.close()

    with services.hub.subscribed(Subscriber(stream, {"end"})) as ending:
        await socket.accept()
        heard.taps.append(tap)
        tasks = [asyncio.create_task(job) for job in (send(), close_at_end(ending), until_disconnected(socket))]
        try:
            with suppress(WebSocketDisconnect):
                await next(asyncio.as_completed(tasks))
        finally:
            heard.taps.remove(tap)
            for task in tasks:
                task.cancel()


@router.post("/v1/spectrogram", dependencies=[Depends(_admitted)], include_in_schema=False)
async def whole(request: Request, name: str = "upload") -> Response:
    """The columns of the file in the body, under the limits of `POST /v1/classify`."""
    abandoned = Event()
    try:
        columns, stride = await asyncio.to_thread(_overview, await _receive(request), name, abandoned)
    finally:
        abandoned.set()
    headers = {"Columns-Per-Second": str(COLUMNS_PER_SECOND / stride)}
    return Response(columns.tobytes(), headers=headers, media_type="application/octet-stream")


def _overview(upload: io.BytesIO, name: str, abandoned: Event) -> tuple[NDArray[np.uint8], int]:
    """Every so-manyth column, so that any length fits in `MOST_COLUMNS`, and that stride."""
    kept, stride, seen = np.zeros((0, BANDS), np.uint8), 1, 0
    with upload, Recording(upload, name) as recording:
        resample, columns = Resampler(recording.rate, RATE), Columns()
        for piece in recording:
            if abandoned.is_set() or seen > LONGEST_HOURS * 3600 * COLUMNS_PER_SECOND:
                break
            new = columns(resample(piece))
            kept = np.concatenate([kept, new[-seen % stride :: stride]])
            seen += len(new)
            while len(kept) > MOST_COLUMNS:
                kept, stride = kept[::2], 2 * stride
    return kept, stride
