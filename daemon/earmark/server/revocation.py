"""Ends the WebSockets and the waiting requests whose credential a reload has taken away."""

import asyncio
from contextlib import suppress

from starlette import status
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.server.guard import is_admitted
from earmark.server.services import Services

_REASON = "the token is no longer valid"


class Revocation:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app, self._services = app, services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket" and scope.get("method") != "GET":
            return await self._app(scope, receive, send)
        admission, last_sent = asyncio.timeout(None), ""

        def review() -> None:
            if not (admission.expired() or is_admitted(HTTPConnection(scope), self._services.settings)):
                admission.reschedule(0)

        async def note(message: Message) -> None:
            nonlocal last_sent
            last_sent = message["type"]
            await send(message)

        try:
            async with admission:
                self._services.on_reload.add(review)
                await self._app(scope, receive, note)
        except TimeoutError:
            if not admission.expired():
                raise
            if not last_sent:
                await JSONResponse({"detail": _REASON}, 401)(scope, receive, send)
            elif last_sent in ("websocket.accept", "websocket.send"):
                with suppress(OSError):
                    await send({"type": "websocket.close", "code": status.WS_1008_POLICY_VIOLATION, "reason": _REASON})
        finally:
            self._services.on_reload.discard(review)
