"""The state of open and recent streams."""

from fastapi import APIRouter, HTTPException

from earmark.server.hub import StreamState
from earmark.server.services import Injected
from earmark.sources.demo import start_demo

router = APIRouter()


@router.get("/v1/streams")
async def streams(services: Injected) -> list[StreamState]:
    """The open streams, then those that ended in the last five minutes."""
    return [*services.hub.open.values(), *services.hub.ended.values()]


@router.get("/v1/streams/{stream}")
async def one_stream(stream: str, services: Injected) -> StreamState:
    if state := services.hub.state(stream):
        return state
    raise HTTPException(404, f"no open or recent stream is named {stream!r}")


@router.post("/v1/demo", status_code=202)
async def demo(services: Injected) -> dict[str, str]:
    """Play the demo once, unless it is playing."""
    return {"stream": start_demo(services, repeat=False)}
