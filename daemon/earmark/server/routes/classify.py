"""`POST /v1/classify`: an uploaded recording's report. The upload stays in memory, and no subscriber hears of it."""

import asyncio
import io
import json
import math
from collections.abc import AsyncIterator, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import PurePath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect

from earmark.audio.files import Recording
from earmark.classifier import Classifier
from earmark.errors import AudioError, explain
from earmark.reports import REPORTS, Format, Report
from earmark.reports.text import EventsReport
from earmark.server.services import Injected, Services
from earmark.settings import Languages

router = APIRouter()

LARGEST_BYTES = 256 << 20
LONGEST_HOURS = 4
MOST_AT_ONCE = 4
_STALL_SECONDS = 60
_EVENTS_A_TURN = 20


class _Query(BaseModel, extra="forbid"):
    name: str = Field("upload", max_length=1024)
    format: Format = "json"
    languages: Languages | None = None
    split_channels: bool = False
    token: str = ""


class _Analyst:
    """Uploads take turns on one thread, which leaves the other cores to live audio."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._thread = ThreadPoolExecutor(1, "upload")
        self._admitted = 0
        self._serving = services.spawn(asyncio.sleep(math.inf))
        """The daemon cancels its jobs when it begins to stop."""

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if not self._services.health.is_ready:
            raise HTTPException(503, self._services.health.parts["language"].message)
        if self._admitted >= MOST_AT_ONCE:
            raise HTTPException(429, f"{MOST_AT_ONCE} uploads are being analysed already; try again soon")
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1

    async def write(self, report: Report, request: Request, query: _Query) -> AsyncIterator[str]:
        """The report, a few events' worth at a time, for as long as somebody waits for it."""
        texts = self._texts(report, await _receive(request), query)
        try:
            while batch := await asyncio.wrap_future(self._thread.submit(list, islice(texts, _EVENTS_A_TURN))):
                if self._serving.done():
                    raise HTTPException(503, "the daemon is stopping")
                if await request.is_disconnected():
                    return
                yield "".join(batch)
        finally:
            self._thread.submit(texts.close)

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self._services.settings)

    def _texts(self, report: Report, upload: io.BytesIO, query: _Query) -> Generator[str, None, None]:
        with upload, Recording(upload, query.name) as recording:
            longest = LONGEST_HOURS * 3600 / (recording.channels if query.split_channels else 1)
            yield report.begin()
            for party, event in self._classifier.recording_events(
                recording, languages=query.languages, split_channels=query.split_channels
            ):
                if max(recording.seconds, event.time) > longest:
                    raise _too_large(f"{LONGEST_HOURS} hours of audio")
                yield report.add(party, event)
        yield report.finish()


async def _admitted(request: Request, services: Injected) -> AsyncIterator[_Analyst]:
    """Holds a place until the response has been sent."""
    state = request.app.state
    if not hasattr(state, "analyst"):
        state.analyst = _Analyst(services)
    with state.analyst.admitted():
        yield state.analyst


@router.post("/v1/classify", openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}})
async def classify(request: Request, analyst: Annotated[_Analyst, Depends(_admitted)]) -> Response:
    """Analyse the audio or video file in the body. Takes `name`, `format`, `languages` and `split_channels`."""
    try:
        query = _Query.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise HTTPException(400, explain(error)) from None
    report = REPORTS[query.format]()
    texts = analyst.write(report, request, query)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(PurePath(query.name).stem + report.suffix)}",
        "Cache-Control": "no-store",
    }
    if query.format == "events":
        return StreamingResponse(_to_the_end(await anext(texts, ""), texts), 200, headers, report.media_type)
    media_type = EventsReport.media_type if query.format == "json" and query.split_channels else report.media_type
    return Response("".join([text async for text in texts]), 200, headers, media_type)


async def _to_the_end(first: str, rest: AsyncIterator[str]) -> AsyncIterator[str]:
    """The status has gone out with the first events, so a later error can only be the last line."""
    yield first
    try:
        async for text in rest:
            yield text
    except (AudioError, HTTPException) as error:
        yield json.dumps({"detail": error.detail if isinstance(error, HTTPException) else str(error)}) + "\n"


async def _receive(request: Request) -> io.BytesIO:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file itself as the body, not a form: curl --data-binary @FILE")
    announced = int(request.headers.get("content-length", 0))
    upload, chunks = io.BytesIO(), request.stream()
    try:
        while max(announced, upload.tell()) <= LARGEST_BYTES:
            if not (chunk := await asyncio.wait_for(anext(chunks, b""), _STALL_SECONDS)):
                upload.seek(0)
                return upload
            upload.write(chunk)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the upload stopped before its end") from None
    raise _too_large(f"{LARGEST_BYTES >> 20} MiB")


def _too_large(limit: str) -> HTTPException:
    return HTTPException(413, f"an upload may hold at most {limit}; `earmark classify` has no limit")
