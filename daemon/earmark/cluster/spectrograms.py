"""Carries a stream's spectrogram to a page on another replica, for as long as the page shows it."""

import asyncio
from contextlib import suppress
from urllib.parse import quote, urlencode

from fastapi import FastAPI, WebSocket, WebSocketDisconnect
from nats.aio.client import Client
from nats.aio.msg import Msg
from starlette.datastructures import QueryParams
from starlette.routing import Match, WebSocketRoute
from starlette.types import Message, Scope

from earmark.cluster.connection import NATS_ERRORS, TIMEOUT_SECONDS, RequestTasks
from earmark.cluster.mirror import Mirror
from earmark.cluster.names import Names
from earmark.common.tasks import race
from earmark.http.websockets import until_disconnected
from earmark.publish.hub import Hub, Subscriber

_PATH = "/v1/spectrogram"
_PAST_SECONDS = 10
"""An ended stream has no `end` to come, which would stop the wait for a replica that does not answer."""


class Spectrograms(WebSocketRoute):
    """Matches only while the stream is open on another replica, or for the past of one that has ended there."""

    def __init__(self, names: Names, app: FastAPI, mirror: Mirror, hub: Hub) -> None:
        """`app` answers from this replica alone."""
        super().__init__(_PATH, self._show)
        self._names, self._app, self._mirror, self._hub = names, app, mirror, hub
        self._client = Client()

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, child = super().matches(scope)
        is_ours = match == Match.FULL and self._replica_for(QueryParams(scope["query_string"]))
        return (match, child) if is_ours else (Match.NONE, {})

    async def subscribe(self, client: Client, tasks: RequestTasks) -> None:
        self._client = client
        await client.subscribe(self._names.service("spectra"), cb=tasks.each(self._serve))

    def _replica_for(self, query: QueryParams) -> str | None:
        return (self._mirror.origin if "past" in query else self._mirror.owner)(query.get("stream", ""))

    async def _show(self, socket: WebSocket) -> None:
        stream, client = socket.query_params["stream"], self._client
        subject = self._names.service("spectra", self._replica_for(socket.query_params))
        headers = {"Past": quote(socket.query_params.get("past", "false"))}
        patience = None if self._mirror.owner(stream) else _PAST_SECONDS

        async def pass_on() -> None:
            columns = await client.subscribe(client.new_inbox())
            try:
                await client.publish(subject, stream.encode(), reply=columns.subject, headers=headers)
                while (message := await columns.next_msg(patience)).reply:  # Or else that was all, or nobody is there.
                    await socket.send_bytes(message.data)
                    await message.respond(b"")
            finally:
                await columns.unsubscribe()

        async def until_end(ending: Subscriber) -> None:
            await anext(aiter(ending), None)

        with suppress(WebSocketDisconnect), self._hub.subscribed(Subscriber(stream, {"end"})) as ending:
            await socket.accept()
            with suppress(*NATS_ERRORS):
                await race(pass_on(), until_end(ending), until_disconnected(socket))
            await socket.close()

    async def _serve(self, request: Msg) -> None:
        """Each message waits for its receipt, so this ends when the other side does."""
        client = self._client
        received: asyncio.Queue[Message] = asyncio.Queue(1)
        received.put_nowait({"type": "websocket.connect"})

        async def send(message: Message) -> None:
            if message["type"] == "websocket.send":
                await client.request(request.reply, message["bytes"], TIMEOUT_SECONDS)

        query = urlencode({"stream": request.data, "past": (request.headers or {}).get("Past", "false")}).encode()
        await self._app({"type": "websocket", "path": _PATH, "query_string": query, "headers": []}, received.get, send)
        await client.publish(request.reply)
