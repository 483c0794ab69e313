"""One listener's bounded queue of events."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Collection, Iterable
from weakref import WeakSet

from earmark.events import Event
from earmark.server import metrics

QUEUE_LIMIT = 4096

_everyone: WeakSet["Subscriber"] = WeakSet()
metrics.WAITING_EVENTS.set_function(lambda: sum(subscriber.backlog for subscriber in _everyone))


class TooSlowError(Exception):
    """The subscriber is so far behind that it would miss more than updates."""


class Subscriber:
    """Iterate for each event's type and JSON. Whoever publishes never waits for it."""

    def __init__(self, stream: str | None = None, types: Collection[str] = ()) -> None:
        self.stream = stream
        self.preface: Iterable[Event] = ()
        """Comes first, and takes no room in the queue."""
        self._types = types
        self._queue: deque[tuple[str, str]] = deque()
        self._changed = asyncio.Event()
        self._too_slow = self._closed = False
        _everyone.add(self)

    @property
    def backlog(self) -> int:
        return len(self._queue)

    def wants(self, kind: str) -> bool:
        return not self._types or kind in self._types

    def offer(self, event: Event, text: str) -> None:
        if self._too_slow or self._closed or (self._types and event.type not in self._types):
            return
        if len(self._queue) >= QUEUE_LIMIT:
            self._queue = deque(item for item in self._queue if item[0] != "update")
            metrics.UPDATES_DROPPED.inc(QUEUE_LIMIT - len(self._queue))
            self._too_slow = len(self._queue) > QUEUE_LIMIT // 2
        self._queue.append((event.type, text))
        self._changed.set()

    def close(self) -> None:
        """Iteration stops after what is queued."""
        self._closed = True
        self._changed.set()

    async def __aiter__(self) -> AsyncIterator[tuple[str, str]]:
        for event in self.preface:
            if self.wants(event.type):
                yield event.type, event.model_dump_json()
            await asyncio.sleep(0)  # A cluster's is long, and audio must not wait for it.
        while self._queue or not self._closed:
            if self._too_slow:
                raise TooSlowError
            if self._queue:
                yield self._queue.popleft()
            else:
                self._changed.clear()
                await self._changed.wait()
