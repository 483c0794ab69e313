"""Takes a request about a stream to the replica that hears it. The guard has admitted the request by then."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import quote, urlencode

import httpx
from fastapi import FastAPI, HTTPException, Request, Response
from nats.aio.client import Client
from nats.aio.msg import Msg
from pydantic import BaseModel
from starlette.routing import Match, Route
from starlette.types import Scope

from earmark.cluster.connection import NATS_ERRORS, TIMEOUT_SECONDS, RequestTasks, cause
from earmark.cluster.mirror import Mirror
from earmark.cluster.names import Names
from earmark.cluster.peers import Peers
from earmark.http.parameters import read_body

_STREAM = "/v1/streams/{stream}"
_LONGEST_ANSWER_SECONDS = 30
"""An enrolment may wait for the store."""


class _Question(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    method: str
    stream: str
    action: str
    query: str
    body: bytes
    path: str = _STREAM

    @classmethod
    async def of(cls, request: Request) -> "_Question":
        """Credentials stay behind."""
        stream = request.path_params["stream"]
        return cls(
            method=request.method,
            stream=stream,
            action=request.scope["path"].removeprefix(_STREAM.format(stream=stream)),
            query=urlencode([item for item in request.query_params.multi_items() if item[0] != "token"]),
            body=await read_body(request),
        )


class _Answer(BaseModel):
    status: int
    body: str

    def response(self) -> Response:
        return Response(self.body, self.status, media_type="application/json" if self.body else None)


class _RouteElsewhere(Route):
    """Matches only while the stream is open on another replica."""

    def __init__(self, method: str, action: str, endpoint: Callable[..., Awaitable[Response]], mirror: Mirror) -> None:
        super().__init__(_STREAM + action, endpoint, methods=[method])
        self._mirror = mirror

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, child = super().matches(scope)
        is_ours = match == Match.FULL and self._mirror.owner(child["path_params"]["stream"])
        return (match, child) if is_ours else (Match.NONE, {})


class Forwarding:
    def __init__(self, names: Names, app: FastAPI, mirror: Mirror, peers: Peers) -> None:
        """`app` answers from this replica alone."""
        self._names, self._mirror, self._peers = names, mirror, peers
        self._app = httpx.ASGITransport(app)
        self._client = Client()
        posts = ("/forget", "/pause", "/resume", "/speakers")
        self.routes = [
            _RouteElsewhere("GET", "", self._ask_owner_if_there, mirror),
            _RouteElsewhere("DELETE", "", self._ask_owner, mirror),
            _RouteElsewhere("PUT", "/label", self._ask_owner, mirror),
            *(_RouteElsewhere("POST", action, self._ask_owner, mirror) for action in posts),
            Route(f"{_STREAM}/expect", self._tell_everyone, methods=["POST"]),
            Route(f"{_STREAM}/forget", self._forget_here_or_everywhere, methods=["POST"]),
            Route("/v1/demo", self._stop_demo, methods=["DELETE"]),
        ]

    async def subscribe(self, client: Client, tasks: RequestTasks) -> None:
        self._client = client
        await client.subscribe(self._names.service("requests"), cb=tasks.each(self._serve))

    async def _ask_owner(self, request: Request) -> Response:
        return await self._pass_on(await _Question.of(request))

    async def _stop_demo(self, request: Request) -> Response:
        question = _Question(method="DELETE", path="/v1/{stream}", stream="demo", action="", query="", body=b"")
        return await self._pass_on(question)

    async def _pass_on(self, question: _Question) -> Response:
        try:
            return (await self._ask(self._mirror.owner(question.stream), question, _LONGEST_ANSWER_SECONDS)).response()
        except NATS_ERRORS as error:
            detail = f"the replica that hears {question.stream!r} cannot be reached: {cause(error)}"
            raise HTTPException(503, detail) from None

    async def _ask_owner_if_there(self, request: Request) -> Response:
        """The mirror has all but the latest update."""
        question = await _Question.of(request)
        with suppress(*NATS_ERRORS):
            return (await self._ask(self._mirror.owner(question.stream), question)).response()
        return (await self._answer(question)).response()

    async def _tell_everyone(self, request: Request) -> Response:
        """Nobody knows yet which replica will get the call. One that is full refuses, and will not get it."""
        question = await _Question.of(request)
        origin, others = self._mirror.origin(question.stream), self._peers.alive
        replies = await asyncio.gather(*(self._ask(replica, question) for replica in others), return_exceptions=True)
        answers = {replica: reply for replica, reply in zip(others, replies, strict=True) if type(reply) is _Answer}
        best = min([await self._answer(question), *answers.values()], key=lambda answer: answer.status)
        is_cut_off = not self._client.is_connected
        if (origin and origin not in answers and (is_cut_off or origin in others)) or (
            is_cut_off and best.status == 404
        ):
            raise HTTPException(503, f"the replica that heard {question.stream!r} cannot be told; try again")
        return best.response()

    async def _forget_here_or_everywhere(self, request: Request) -> Response:
        """Every replica has its own copy of an ended stream's decision."""
        if self._mirror.is_open_here(request.path_params["stream"]):
            return (await self._answer(await _Question.of(request))).response()
        return await self._tell_everyone(request)

    async def _ask(self, replica: str | None, question: _Question, seconds: float = TIMEOUT_SECONDS) -> _Answer:
        if replica is None:
            return await self._answer(question)
        subject = self._names.service("requests", replica)
        reply = await self._client.request(subject, question.model_dump_json().encode(), seconds)
        return _Answer.model_validate_json(reply.data)

    async def _serve(self, message: Msg) -> None:
        answer = await self._answer(_Question.model_validate_json(message.data))
        await message.respond(answer.model_dump_json().encode())

    async def _answer(self, question: _Question) -> _Answer:
        stream = quote(question.stream, safe="").replace(".", "%2E")  # `..` is a valid id.
        url = f"http://localhost{question.path.format(stream=stream)}{question.action}?{question.query}"
        response = await self._app.handle_async_request(httpx.Request(question.method, url, content=question.body))
        return _Answer(status=response.status_code, body=(await response.aread()).decode())
