"""Puts a question to the other replicas' histories. Each keeps its own calls."""

import asyncio
import zlib
from functools import cache
from typing import get_type_hints

from nats.aio.client import Client
from nats.aio.msg import Msg
from pydantic import BaseModel, ConfigDict, create_model

from earmark.cluster.connection import NATS_ERRORS, TIMEOUT_SECONDS, RequestTasks
from earmark.cluster.names import Names
from earmark.cluster.peers import Peers
from earmark.errors import StoreError
from earmark.history.questions import QUESTIONS, A, Answers, Question, R, answer
from earmark.history.recorder import Recorder

_PIECE_BYTES = 512 << 10
"""An answer, such as a call's audio, can be larger than a message may be. An empty piece is the last."""
_ANSWER_SECONDS = 10


class Histories:
    def __init__(self, names: Names, history: Recorder, peers: Peers) -> None:
        self._names, self._history, self._peers = names, history, peers
        self._client = Client()

    async def subscribe(self, client: Client, tasks: RequestTasks) -> None:
        self._client = client
        await client.subscribe(self._names.service("history"), cb=tasks.each(self._serve))

    async def ask(self, question: Question[A, R], argument: A) -> Answers[R]:
        name = question.__name__
        request = f"{name} {_envelopes(name)[0](value=argument).model_dump_json()}".encode()
        replies = await asyncio.gather(*(self._ask(replica, request) for replica in self._peers.alive))
        given = [dict(_envelopes(name)[1].model_validate_json(reply))["value"] for reply in replies if reply]
        is_whole = all(replies) and self._client.is_connected and self._peers.are_known.is_set()
        return Answers(given, not is_whole)

    async def _ask(self, replica: str, request: bytes) -> bytes | None:
        client, pieces = self._client, []
        try:
            subscription = await client.subscribe(inbox := client.new_inbox())
            try:
                await client.publish(self._names.service("history", replica), request, inbox)
                while piece := (await subscription.next_msg(_ANSWER_SECONDS)).data:
                    pieces.append(piece)
            finally:
                await subscription.unsubscribe()
            return zlib.decompress(b"".join(pieces))
        except (*NATS_ERRORS, zlib.error):
            return None

    async def _serve(self, request: Msg) -> None:
        name, _, text = request.data.decode().partition(" ")
        asked, given = _envelopes(name)
        try:
            found = await answer(self._history, QUESTIONS[name], dict(asked.model_validate_json(text))["value"])
        except StoreError:  # Its own status says why.
            return await request.respond(b"")
        reply = await asyncio.to_thread(zlib.compress, given(value=found).model_dump_json().encode(), 1)
        for start in range(0, len(reply), _PIECE_BYTES):
            await request.respond(reply[start : start + _PIECE_BYTES])
            await self._client.flush(TIMEOUT_SECONDS)
        return await request.respond(b"")


@cache
def _envelopes(name: str) -> list[type[BaseModel]]:
    """For a question's argument, and for its answer."""
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    return [
        create_model(name, __config__=config, value=(kind, ...)) for kind in get_type_hints(QUESTIONS[name]).values()
    ]
