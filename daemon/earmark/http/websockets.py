"""What the WebSocket endpoints share."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect, status

from earmark.publish.hub import Subscriber, TooSlowError


async def converse(
    socket: WebSocket, subscriber: Subscriber, receiving: Coroutine[Any, Any, None], *, until_end: bool
) -> None:
    """Send the subscriber's events while `receiving` reads, until either is done."""
    reading = asyncio.create_task(receiving)
    tasks = [asyncio.create_task(_send(socket, subscriber, until_end)), reading]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            try:
                task.result()
            except WebSocketDisconnect:
                await reading  # What the peer sent before it left is still to be heard.
    finally:
        for task in tasks:
            task.cancel()


async def _send(socket: WebSocket, subscriber: Subscriber, until_end: bool) -> None:
    try:
        async for kind, text in subscriber:
            await socket.send_text(text)
            if until_end and kind == "end":
                return await socket.close()
    except TooSlowError:
        return await socket.close(status.WS_1008_POLICY_VIOLATION, "too slow: events would have been lost")
    return await socket.close(status.WS_1001_GOING_AWAY, "the daemon is stopping")


async def until_disconnected(socket: WebSocket) -> None:
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass
