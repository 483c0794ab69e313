"""Tells the other replicas that a stream's voice was named, so that their pages name its earlier turns too."""

from contextlib import suppress
from functools import partial

from nats.aio.client import Client
from nats.aio.msg import Msg
from pydantic import BaseModel

from earmark.cluster.connection import NATS_ERRORS
from earmark.cluster.mirror import Mirror
from earmark.cluster.names import Names, sender
from earmark.history.names import renamed
from earmark.publish.overview import Overview


class _Naming(BaseModel):
    stream: str
    voice: str
    name: str


class Namings:
    def __init__(self, names: Names, mirror: Mirror, overview: Overview) -> None:
        self._names, self._mirror, self._overview = names, mirror, overview
        self._client = Client()

    async def subscribe(self, client: Client) -> None:
        self._client = client
        await client.subscribe(self._names.service("namings", "*"), cb=self._receive)

    async def tell(self, stream: str, voice: str, name: str) -> None:
        naming = _Naming(stream=stream, voice=voice, name=name)
        with suppress(*NATS_ERRORS):
            await self._client.publish(self._names.service("namings"), naming.model_dump_json().encode())

    async def _receive(self, message: Msg) -> None:
        naming = _Naming.model_validate_json(message.data)
        view = self._overview.latest(naming.stream)
        if view and self._mirror.origin(naming.stream) == sender(message.subject):
            view.name_voice(partial(renamed, successors={naming.voice: naming.name}))
