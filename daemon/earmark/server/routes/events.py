"""`WS /v1/events`, and the schema of what it sends."""

from typing import Any

from fastapi import APIRouter, HTTPException, WebSocket

from earmark.events import EVENT, EVENT_TYPES
from earmark.server.routes.forms import named
from earmark.server.routes.sockets import converse, until_disconnected
from earmark.server.services import Injected
from earmark.server.subscriber import Subscriber

router = APIRouter()


@router.get("/v1/events/schema")
async def schema() -> dict[str, Any]:
    """The JSON Schema of every event."""
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Earmark event"}
    return header | EVENT.json_schema(mode="serialization")


@router.websocket("/v1/events")
async def events(socket: WebSocket, services: Injected, stream: str = "") -> None:
    types = named(socket.query_params).get("types", "")
    wanted = set(types.lower().replace(",", " ").split())
    if unknown := wanted - set(EVENT_TYPES):
        raise HTTPException(400, f"types: no such type {min(unknown)!r}; choose from {', '.join(EVENT_TYPES)}")
    with services.hub.subscribed(Subscriber(stream or None, wanted)) as subscriber:
        await socket.accept()
        await converse(socket, subscriber, until_disconnected(socket), until_end=False)
