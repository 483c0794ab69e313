"""`WS /v1/listen`: raw audio in, that stream's events out."""

import asyncio
import uuid
from typing import Literal

from fastapi import APIRouter, HTTPException, WebSocket
from pydantic import BaseModel, Field, ValidationError

from earmark.audio.pcm import Encoding, PcmDecoder
from earmark.http.guard import may_read_text
from earmark.http.parameters import named, validated
from earmark.http.services import Injected
from earmark.http.websockets import converse, until_disconnected
from earmark.ingest.options import DECISION_PARAMETERS
from earmark.live.feed import Feed
from earmark.publish.hub import Hub, Subscriber

router = APIRouter()

_CALL_PARAMETERS = ("languages", "priors", "paused", "speakers", "transcribe", "end_on_decision", *DECISION_PARAMETERS)


class _Query(BaseModel, extra="forbid"):
    """Beside those of a call."""

    rate: int
    encoding: Encoding
    channels: int = Field(1, ge=1, le=32)
    stream: str = ""
    token: str = ""


class _EndMessage(BaseModel):
    type: Literal["end"]


@router.websocket("/v1/listen")
async def listen(socket: WebSocket, services: Injected) -> None:
    parameters = named(socket.query_params)
    own = {name: parameters.pop(name) for name in _CALL_PARAMETERS if name in parameters}
    query = validated(_Query, parameters)
    stream = query.stream or uuid.uuid4().hex[:12]
    options = services.admission.options_of(stream)
    if own.get("languages") == "":  # From a switch that would be a variable that is not set; here it means any.
        options.languages, options.priors = (), {}
    if faults := options.update(own):
        raise HTTPException(400, faults[0])

    may_read_text(socket, services.settings, is_asking=bool(own.get("transcribe") and options.transcribe))
    subscriber = Subscriber(stream, may_read=lambda: may_read_text(socket, services.settings))
    spec = options.spec(stream, query.rate, "listen")
    if not services.runner.feed(stream):  # Or else it is refused for that.
        services.runner.check_room(is_arriving=True)
    with services.runner.open(spec, is_own=False) as feed, services.hub.subscribed(subscriber):
        services.admission.arrived(stream)
        ending = asyncio.create_task(_end_on_decision(feed, services.hub)) if options.end_on_decision else None
        try:
            await socket.accept()
            decoder, idle_seconds = PcmDecoder(query.encoding, query.channels), services.settings.limits.idle_seconds
            await converse(socket, subscriber, _receive(socket, feed, decoder, idle_seconds), until_end=True)
        finally:
            if ending:
                ending.cancel()


async def _end_on_decision(feed: Feed, hub: Hub) -> None:
    await hub.wait_for(feed.id, "decision", None)
    feed.close()


async def _receive(socket: WebSocket, feed: Feed, decoder: PcmDecoder, idle_seconds: float) -> None:
    while not feed.is_closing:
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
