"""Takes in uploaded recordings, within limits. An upload stays in memory, and only until it is answered."""

import asyncio
import io
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

from earmark.common.cores import background_threads
from earmark.http.services import Injected, Services

LARGEST_BYTES = 256 << 20
LONGEST_HOURS = 4
MOST_AT_ONCE = 4
_STEPS_A_TURN = 20

_Step = TypeVar("_Step")


class UploadQueue:
    """Uploads take turns on one thread, which yields to live audio."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._thread = background_threads(1, "upload")
        self._admitted = 0

    @contextmanager
    def admitted(self) -> Iterator[None]:
        self._refuse_if_stopping()
        if self._admitted >= MOST_AT_ONCE:
            raise HTTPException(429, f"{MOST_AT_ONCE} uploads are being analysed already; try again soon")
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1

    async def run(self, work: Generator[_Step, None, None], request: Request) -> AsyncIterator[list[_Step]]:
        """The work's steps, a few at a time, for as long as somebody waits for them."""
        try:
            while steps := await asyncio.wrap_future(self._thread.submit(list, islice(work, _STEPS_A_TURN))):
                self._refuse_if_stopping()
                if await request.is_disconnected():
                    return
                yield steps
        finally:
            self._thread.submit(work.close)

    def _refuse_if_stopping(self) -> None:
        if self._services.health.is_stopping:
            raise HTTPException(503, "the daemon is stopping")


async def _admitted(request: Request, services: Injected) -> AsyncIterator[UploadQueue]:
    """Holds a place until the response has been sent."""
    state = request.app.state
    if not hasattr(state, "uploads"):
        state.uploads = UploadQueue(services)
    with state.uploads.admitted():
        yield state.uploads


AdmittedForVoices = Annotated[UploadQueue, Depends(_admitted)]


async def _with_language(uploads: AdmittedForVoices, services: Injected) -> UploadQueue:
    if not services.health.is_ready:
        raise HTTPException(503, services.health.parts["language"].message)
    return uploads


Admitted = Annotated[UploadQueue, Depends(_with_language)]


async def receive(request: Request) -> io.BytesIO:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, not a form: curl --data-binary @FILE")
    announced = int(request.headers.get("content-length", 0))
    upload, chunks = io.BytesIO(), request.stream()
    try:
        while max(announced, upload.tell()) <= LARGEST_BYTES:
            if not (chunk := await anext(chunks, b"")):
                upload.seek(0)
                return upload
            upload.write(chunk)
    except ClientDisconnect:
        raise HTTPException(408, "the upload stopped before its end") from None
    raise _too_large(f"{LARGEST_BYTES >> 20} MiB")


def check_length(seconds: float) -> None:
    if seconds > LONGEST_HOURS * 3600:
        raise _too_large(f"{LONGEST_HOURS} hours of audio")


def _too_large(limit: str) -> HTTPException:
    return HTTPException(413, f"an upload may hold at most {limit}; `earmark classify` has no limit")
