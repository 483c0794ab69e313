"""Sends one page the overview: all of it at first, and then what has changed."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Any

from fastapi import WebSocket
from pydantic_core import to_json

from earmark.events import Event, Json
from earmark.http.websockets import converse
from earmark.publish.hub import Hub, Subscriber
from earmark.publish.overview import Overview
from earmark.publish.stream_view import StreamView

_CHECK_SECONDS = 0.1
_HEARTBEAT_SECONDS = 1
"""Without news, a message still moves the streams' lengths on, and shows that the socket is alive."""


async def send_overview(socket: WebSocket, hub: Hub) -> None:
    with hub.overview.shown(), hub.subscribed(page := _Page(hub.overview)):
        await socket.accept()
        await converse(socket, page, _follow_choices(socket, hub, page), until_end=False)


async def _follow_choices(socket: WebSocket, hub: Hub, page: "_Page") -> None:
    """Each text that the page sends is the key of the stream whose timeline it now shows."""
    with ExitStack() as following:
        while (message := await socket.receive())["type"] != "websocket.disconnect":
            following.close()
            if view := page.watch(
                message.get("text") or ""
            ):  # A large cluster relays only the updates of named streams.
                following.enter_context(hub.subscribed(_Interest(view.start.stream)))


class _Interest(Subscriber):
    """It queues no event, and subscribes only so that other replicas send their updates."""

    def offer(self, event: Event, text: Json) -> None:
        pass


class _Page(_Interest):
    """A slow page only gets fewer messages."""

    def __init__(self, overview: Overview) -> None:
        super().__init__()
        self._overview, self._watched = overview, ""
        self._sent_version = self._sent_moments = self._sent_step = 0
        self._sent_state: dict[str, Any] = {}
        self._due = 0.0

    @property
    def _watched_view(self) -> StreamView | None:
        return next((view for view in self._overview.streams if str(view.key) == self._watched), None)

    def watch(self, key: str) -> StreamView | None:
        self._watched, self._sent_moments = key, 0
        return self._watched_view

    async def __aiter__(self) -> AsyncIterator[tuple[str, str]]:
        while True:
            is_last = self._closed
            if news := self._news():
                yield "overview", to_json(news).decode()
            if is_last:
                return
            await asyncio.sleep(_CHECK_SECONDS)

    def _news(self) -> dict[str, Any] | None:
        overview, streams = self._overview, self._overview.streams
        overview.load.read(figures := overview.call_figures)
        elsewhere = overview.history_changes_elsewhere
        state: dict[str, Any] = {
            "open": [view.key for view in overview.open.values()],
            "recent": [view.key for view in overview.recent],
            "faults": overview.faults,
            "figures": figures,
            "history_changes": overview.history_changes + sum(elsewhere or ()),
            "other_replicas": None if elsewhere is None else len(elsewhere),
            "voice_changes": overview.voice_changes,
            "voice_names": overview.voice_names,
            "watched": None,
        }
        if watched := self._watched_view:
            voices = {name: overview.voice_numbers[name] for name in watched.speakers if name in overview.voice_numbers}
            state["watched"] = {"key": watched.key, "voice_numbers": voices} | watched.progress(self._sent_moments)
            self._sent_moments = watched.moment_count
        changed = [view for view in streams if view.version > self._sent_version]
        readings = [one for one in overview.load.readings if (one["step"] or 0) > self._sent_step]
        if not (changed or readings or state != self._sent_state or time.monotonic() >= self._due):
            return None
        self._sent_version = max([self._sent_version, *(view.version for view in changed)])
        self._sent_state, self._sent_step, self._due = state, overview.load.step, time.monotonic() + _HEARTBEAT_SECONDS
        return state | {
            "changed": [view.described() for view in changed],
            "times": [view.seconds for view in overview.open.values()],
            "readings": readings,
        }
