"""ASGI middleware for open requests: the limits on all of them, and their end when a token is revoked."""

import asyncio
from contextlib import suppress

from starlette import status
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.http.guard import is_admitted
from earmark.http.services import Services
from earmark.http.settings import LimitSettings

_REASON = "the token is no longer valid"
_SUBSCRIPTIONS = ("/v1/events", "/v1/spectrogram")


class Limits:
    """Counts subscribers, and gives up on a request's body that stalls."""

    def __init__(self, app: ASGIApp, settings: LimitSettings) -> None:
        self._app, self._settings = app, settings
        self._subscribers = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._app(scope, self._without_stalls(receive), send)
        elif scope["type"] != "websocket" or not scope["path"].startswith(_SUBSCRIPTIONS):
            await self._app(scope, receive, send)
        elif self._subscribers >= self._settings.subscribers:
            detail = f"the limit of {self._settings.subscribers} subscribers (limits.subscribers) is reached"
            await JSONResponse({"detail": detail}, 503)(scope, receive, send)
        else:
            self._subscribers += 1
            try:
                await self._app(scope, receive, send)
            finally:
                self._subscribers -= 1

    def _without_stalls(self, receive: Receive) -> Receive:
        seconds, expects_body = self._settings.idle_seconds, True

        async def receive_in_time() -> Message:
            nonlocal expects_body
            try:
                async with asyncio.timeout(seconds if expects_body else None):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the body stalled for {seconds:g} s (limits.idle_seconds)") from None
            expects_body = message.get("more_body", False)
            return message

        return receive_in_time


class Revocation:
    """Ends the WebSockets and the waiting requests whose credential a reload has taken away."""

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
