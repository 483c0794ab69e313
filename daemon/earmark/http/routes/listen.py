"""`WS /v1/listen`: raw audio in, that stream's events out."""

import uuid
from dataclasses import replace
from typing import Self

from fastapi import APIRouter, WebSocket
from pydantic import BaseModel, Field, Json, ValidationError, model_validator

from earmark.audio.pcm import Encoding, PcmDecoder
from earmark.common.controls import CONTROL
from earmark.common.idle_timer import IdleTimer
from earmark.http.guard import may_read_text
from earmark.http.parameters import named, validated
from earmark.http.services import Injected, Services
from earmark.http.websockets import converse, until_disconnected
from earmark.ingest.options import NAMED_PARAMETERS
from earmark.live.feed import Feed
from earmark.publish.hub import Subscriber

router = APIRouter()

_USAGE = 'audio goes in binary messages; a text is {"type":"end"}, pause, resume, forget, or dtmf with a digit'


class _Query(BaseModel, extra="forbid"):
    """Beside those of a call."""

    rate: int
    encoding: Encoding
    channels: int = Field(1, ge=1, le=32)
    outbound: bool = False
    live: bool | None = None
    metadata: Json[dict[str, object]] = {}
    stream: str = ""
    token: str = ""

    @model_validator(mode="after")
    def _has_both_legs(self) -> Self:
        if self.outbound and self.channels < 2:
            raise ValueError("outbound: that leg is the last channel, so there must be two or more")
        return self


@router.websocket("/v1/listen")
async def listen(socket: WebSocket, services: Injected) -> None:
    parameters = named(socket.query_params)
    own = {name: parameters.pop(name) for name in NAMED_PARAMETERS if name in parameters}
    query = validated(_Query, parameters)
    stream = query.stream or uuid.uuid4().hex[:12]
    options = services.admission.options_of(stream)
    options.update_strictly(own, query.metadata)

    options.remembered = await services.admission.recall(options.metadata)
    may_read_text(socket, services.settings, is_asking=bool(own.get("transcribe") and options.transcribe))
    subscriber = Subscriber(stream, may_read=lambda: may_read_text(socket, services.settings))
    spec = replace(options.spec(stream, query.rate, "listen", is_live=query.live), has_outbound=query.outbound)
    with services.admission.refusals.noting(stream):
        if not services.runner.feed(stream):  # Or else it is refused for that.
            services.runner.check_room(is_arriving=True)
        feed = services.runner.open(spec, is_own=False)
    with feed, services.hub.subscribed(subscriber):
        services.admission.arrived(stream, feed, options)
        await socket.accept()
        await converse(socket, subscriber, _receive(socket, feed, query, services), until_end=True)


async def _receive(socket: WebSocket, feed: Feed, query: _Query, services: Services) -> None:
    decoder, idle_seconds = PcmDecoder(query.encoding, query.channels), services.settings.limits.idle_seconds
    with IdleTimer(idle_seconds) as timer:
        while not feed.is_closing:
            try:
                message = await timer.wait(socket.receive())
            except TimeoutError:
                feed.report("stalled", f"nothing came for {idle_seconds:g} s (limits.idle_seconds)")
                break
            if message["type"] == "websocket.disconnect":
                return
            if (audio := message.get("bytes")) is None:
                await _control(message["text"], feed)
            elif query.outbound:
                heard, played = decoder.feed_legs(audio)
                feed.write_outbound(played, query.rate)
                await feed.write(heard)
            else:
                await feed.write(decoder.feed(audio))
    feed.close()
    await until_disconnected(socket)


async def _control(text: str, feed: Feed) -> None:
    try:
        control = CONTROL.validate_json(text)
    except ValidationError:
        feed.report("bad-message", _USAGE, once=True)
    else:
        await feed.control(control)
