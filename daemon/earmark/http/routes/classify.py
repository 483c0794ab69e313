"""`POST /v1/classify`: an uploaded recording's report. No subscriber hears of it."""

import asyncio
import io
import json
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from pathlib import PurePath
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from earmark.audio.files import Recording
from earmark.engine.engine import NO_TRANSCRIBER
from earmark.engine.offline import SplitChannels, recording_events
from earmark.errors import AudioError
from earmark.http.guard import may_read_text
from earmark.http.parameters import named, validated
from earmark.http.services import Injected
from earmark.http.uploads import Admitted, check_length, receive
from earmark.language.settings import Languages
from earmark.live.runner import Runner
from earmark.reports.formats import REPORTS, Format
from earmark.reports.report import Report
from earmark.reports.text import EventsReport
from earmark.speakers.settings import SpeakerCount

router = APIRouter()

_LOADING_SECONDS = 15
"""Enough to load the model for transcripts, though not to download it."""


class _Query(BaseModel, extra="forbid"):
    name: str = Field("upload", max_length=1024)
    format: Format = "json"
    languages: Languages | None = None
    split_channels: SplitChannels | None = None
    channel: int | None = Field(None, ge=1)
    """Report on this one alone."""
    speakers: SpeakerCount | None = None
    transcribe: bool | None = None
    token: str = ""


@router.post("/v1/classify", openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}})
async def classify(request: Request, uploads: Admitted, services: Injected) -> Response:
    """Analyse the recording in the body. Takes `name`, `format` and the other options of `earmark classify`."""
    query = validated(_Query, named(request.query_params))
    report = REPORTS[query.format]()
    if query.channel and query.split_channels is False:
        raise HTTPException(400, "channel: cannot be chosen with split_channels=false")
    is_asking = bool(report.is_subtitles or query.transcribe)
    is_usual = services.runner.settings.transcript.enabled and query.transcribe is None
    query.transcribe = may_read_text(request, services.settings, is_asking=is_asking) and (is_asking or is_usual)
    if is_asking and not services.runner.models.optional.transcriber():
        raise HTTPException(503, NO_TRANSCRIBER)
    if query.languages:
        services.runner.has_had_candidates.set()
    upload = await receive(request)
    if query.transcribe and services.runner.models.optional.transcriber():  # Unlike a caller, it can wait for the best.
        services.runner.has_had_transcripts.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(services.runner.has_tried_transcriber.wait(), _LOADING_SECONDS)
    work = _write(report, upload, query, services.runner)
    texts = ("".join(steps) async for steps in uploads.run(work, request))
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(PurePath(query.name).stem + report.suffix)}",
        "Cache-Control": "no-store",
    }
    if query.format == "events":
        return StreamingResponse(_to_the_end(await anext(texts, ""), texts), 200, headers, report.media_type)
    has_parties = query.split_channels and not query.channel
    media_type = EventsReport.media_type if query.format == "json" and has_parties else report.media_type
    return Response("".join([text async for text in texts]), 200, headers, media_type)


def _write(report: Report, upload: io.BytesIO, query: _Query, live: Runner) -> Generator[str, None, None]:
    """With the very models that live streams have, whatever is on disk by now."""
    with upload, Recording(upload, query.name) as recording:
        if query.channel and query.channel > recording.channels:
            raise AudioError(f"{recording.name}: has no channel {query.channel}")
        split = True if query.channel else query.split_channels
        parties = recording.channels if split is True else 1
        for party, event in recording_events(
            live.models,
            live.settings,
            recording,
            query.languages,
            query.speakers,
            split_channels=report.split_channels if split is None else split,
            transcribe=query.transcribe,
            with_decisions=report.reads_decisions,
        ):
            check_length(parties * max(recording.seconds, event.time))
            yield report.add(party, event) if query.channel in (None, party.channel) else ""
    yield report.finish()


async def _to_the_end(first: str, rest: AsyncIterator[str]) -> AsyncIterator[str]:
    """The status has gone out with the first events, so a later error can only be the last line."""
    yield first
    try:
        async for text in rest:
            yield text
    except (AudioError, HTTPException) as error:
        yield json.dumps({"detail": error.detail if isinstance(error, HTTPException) else str(error)}) + "\n"
