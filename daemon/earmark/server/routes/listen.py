"""`WS /v1/listen`: raw audio in, that stream's events out."""

import asyncio
import uuid
from typing import Literal

from fastapi import APIRouter, HTTPException, WebSocket
from pydantic import BaseModel, Field, ValidationError

from earmark.audio.pcm import Encoding, PcmDecoder
from earmark.engine import StreamSpec
from earmark.errors import explain
from earmark.server.feed import Feed
from earmark.server.routes.forms import named
from earmark.server.routes.sockets import converse, until_disconnected
from earmark.server.services import Injected
from earmark.server.subscriber import Subscriber
from earmark.settings import Languages
from earmark.telephony.details import parse_priors

router = APIRouter()


class _Query(BaseModel, extra="forbid"):
    rate: int
    encoding: Encoding
    channels: int = Field(1, ge=1, le=32)
    stream: str = ""
    languages: Languages | None = None
    priors: str = ""
    token: str = ""


class _EndMessage(BaseModel):
    type: Literal["end"]


@router.websocket("/v1/listen")
async def listen(socket: WebSocket, services: Injected) -> None:
    try:
        query = _Query.model_validate(named(socket.query_params))
    except ValidationError as error:
        raise HTTPException(400, explain(error)) from None
    languages = services.settings.languages if query.languages is None else query.languages
    try:
        priors = parse_priors(query.priors, languages)
    except ValueError as error:
        raise HTTPException(400, f"priors: {error}") from None
    spec = StreamSpec(query.stream or uuid.uuid4().hex[:12], query.rate, "listen", languages, priors)
    with services.runner.open(spec) as feed, services.hub.subscribed(Subscriber(spec.id)) as subscriber:
        await socket.accept()
        idle_seconds = services.settings.limits.idle_seconds
        receiving = _receive(socket, feed, PcmDecoder(query.encoding, query.channels), idle_seconds)
        await converse(socket, subscriber, receiving, until_end=True)


async def _receive(socket: WebSocket, feed: Feed, decoder: PcmDecoder, idle_seconds: float) -> None:
    while True:
        try:
            async with asyncio.timeout(idle_seconds):
                message = await socket.receive()
        except TimeoutError:
            feed.report("stalled", f"nothing came for {idle_seconds:g} s (limits.idle_seconds)")
            break
        if message["type"] == "websocket.disconnect":
            return
        if (audio := message.get("bytes")) is not None:
            await feed.write(decoder.feed(audio))
            continue
        try:
            _EndMessage.model_validate_json(message["text"])
        except ValidationError:
            feed.report("bad-message", 'audio goes in binary messages; the only text is {"type":"end"}', once=True)
        else:
            break
    feed.close()
    await until_disconnected(socket)
