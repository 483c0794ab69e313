"""Open and recent streams: their events as they come, and their state."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Response, WebSocket
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import AwareDatetime, BaseModel

from earmark.common.assets import DEMO_RECORDING
from earmark.events import EVENT, EVENT_TYPES, TIME_HEADER
from earmark.http.overview import send_overview
from earmark.http.parameters import named, validated
from earmark.http.services import Injected
from earmark.http.websockets import converse, until_disconnected
from earmark.publish.hub import StreamState, Subscriber

router = APIRouter()

_STATES_A_PIECE = 100


@router.get("/v1/streams", response_model=list[StreamState])
async def streams(services: Injected) -> StreamingResponse:
    """The open streams, then those that ended in the last five minutes."""
    states = [*services.hub.open.values(), *services.hub.ended.values()]
    return StreamingResponse(_in_pieces(states), media_type="application/json")


async def _in_pieces(states: Sequence[StreamState]) -> AsyncIterator[str]:
    """A cluster's list is long, and audio must not wait for it."""
    yield "["
    for first in range(0, len(states), _STATES_A_PIECE):
        piece = ",".join(state.model_dump_json() for state in states[first : first + _STATES_A_PIECE])
        yield f",{piece}" if first else piece
        await asyncio.sleep(0)
    yield "]"


@router.get("/v1/streams/{stream}")
async def one_stream(stream: str, services: Injected) -> StreamState:
    if state := services.hub.state(stream):
        return state
    raise HTTPException(404, f"no open or recent stream is named {stream!r}")


@router.post("/v1/demo", status_code=202)
async def demo(services: Injected) -> dict[str, str]:
    """Play the demo once, unless it is playing."""
    return {"stream": services.sources.start_demo(repeat=False)}


@router.delete("/v1/demo", status_code=204)
async def stop_demo(services: Injected) -> None:
    services.sources.stop_demo()


@router.get("/v1/demo", response_class=Response, responses={200: {"content": {"audio/ogg": {}}}})
async def demo_audio() -> Response:
    return FileResponse(DEMO_RECORDING, media_type="audio/ogg")


@router.get("/v1/events/schema")
async def schema() -> dict[str, Any]:
    """The JSON Schema of every event."""
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Earmark event"}
    return header | EVENT.json_schema(mode="serialization")


class _Query(BaseModel):
    types: str = ""
    since: AwareDatetime | None = None
    overview: bool = False
    """The page's own digest, in place of the events."""


@router.websocket("/v1/events")
async def events(socket: WebSocket, services: Injected, stream: str = "") -> None:
    query = validated(_Query, named(socket.query_params))
    if query.overview:
        return await send_overview(socket, services.hub)
    wanted = set(query.types.lower().replace(",", " ").split())
    if unknown := wanted - set(EVENT_TYPES):
        raise HTTPException(400, f"types: no such type {min(unknown)!r}; choose from {', '.join(EVENT_TYPES)}")
    began = TIME_HEADER.encode(), datetime.now(UTC).isoformat().encode()
    with services.hub.subscribed(Subscriber(stream or None, wanted), query.since) as subscriber:
        await socket.accept(headers=[began])
        await converse(socket, subscriber, until_disconnected(socket), until_end=False)
    return None
