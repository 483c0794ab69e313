"""The limits that hold for every endpoint alike."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from earmark.settings import LimitSettings

_SUBSCRIPTIONS = ("/v1/events", "/v1/spectrogram")


class Limits:
    """ASGI middleware that counts subscribers, and gives up on a request's body that stalls."""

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
