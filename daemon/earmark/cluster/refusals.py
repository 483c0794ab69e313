"""Tells the other replicas of refused calls, since a router may ask any of them."""

import asyncio
import json
from typing import NoReturn

from nats.aio.client import Client
from nats.aio.msg import Msg

from earmark.cluster.names import Names, sender
from earmark.ingest.refusals import Refusal, Refusals


async def share_refusals(client: Client, names: Names, refusals: Refusals) -> NoReturn:
    async def receive(message: Msg) -> None:
        if sender(message.subject) != names.replica:
            call, text, why = json.loads(message.data)
            refusals.remember(Refusal(call, text, why, is_own=False))

    await client.subscribe(names.service("refusals", "*"), cb=receive)
    unsent: asyncio.Queue[Refusal] = asyncio.Queue()
    refusals.on_refused.append(unsent.put_nowait)
    try:
        while True:
            own = await unsent.get()
            await client.publish(names.service("refusals"), json.dumps([own.call, own.message, own.why]).encode())
    finally:
        refusals.on_refused.remove(unsent.put_nowait)
