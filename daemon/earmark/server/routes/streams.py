"""The state of open and recent streams."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse

from earmark.server.hub import StreamState
from earmark.server.services import Injected
from earmark.sources.demo import start_demo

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
    return {"stream": start_demo(services, repeat=False)}
