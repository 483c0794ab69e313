"""Serialises each event at most once, fans it out, and remembers the state of recent streams."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from weakref import WeakSet

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from earmark.events import TEXT_FIELDS, Decision, End, Event, Json, Start, Status, Update
from earmark.monitoring import metrics
from earmark.publish.overview import Overview

log = logging.getLogger(__name__)

KEEP_ENDED_SECONDS = 300
_MOST_ENDED = 10_000

Sink = Callable[[Event, Json], None]
"""Is given every event with its JSON, and must not block."""
QUEUE_LIMIT = 4096

_everyone: WeakSet["Subscriber"] = WeakSet()
metrics.WAITING_EVENTS.set_function(lambda: sum(subscriber.backlog for subscriber in _everyone))


class TooSlowError(Exception):
    """The subscriber is so far behind that it would miss more than updates."""


class Subscriber:
    """One listener's bounded queue. Iterate for each event's type and JSON. No publisher waits for it."""

    def __init__(
        self, stream: str | None = None, types: Collection[str] = (), may_read: Callable[[], bool] = lambda: True
    ) -> None:
        """`may_read` says whether it is given the text of speech."""
        self.stream, self._may_read = stream, may_read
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

    def offer(self, event: Event, text: Json) -> None:
        if self._too_slow or self._closed or (self._types and event.type not in self._types):
            return
        if event.type in ("transcript", "end") and not self._may_read():
            if event.type == "transcript":
                return
            text = Json(event, event.model_dump_json(exclude={"segments": {"__all__": TEXT_FIELDS}}))
        if len(self._queue) >= QUEUE_LIMIT:
            self._queue = deque(item for item in self._queue if item[0] != "update")
            metrics.UPDATES_DROPPED.inc(QUEUE_LIMIT - len(self._queue))
            self._too_slow = len(self._queue) > QUEUE_LIMIT // 2
        self._queue.append((event.type, text()))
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


class StreamState(BaseModel):
    """A stream's latest event of each kind."""

    stream: str
    start: Start
    update: Update | None = None
    decision: Decision | None = None
    status: Status | None = None
    end: End | None = None
    is_superseded: SkipJsonSchema[bool] = Field(False, exclude=True)
    """Whoever asks about its id now means the next stream."""
    is_erased: SkipJsonSchema[bool] = Field(False, exclude=True)

    def latest(self) -> tuple[Event | None, ...]:
        return self.start, self.update, self.decision, self.status, self.end


def _in_order(events: Iterable[Event | None]) -> list[Event]:
    return sorted(filter(None, events), key=lambda event: event.seq)


class Hub:
    def __init__(self) -> None:
        self.open: dict[str, StreamState] = {}
        self.ended: dict[str, StreamState] = {}
        self.overview = Overview(KEEP_ENDED_SECONDS)
        self.sinks: list[Sink] = []
        self.on_superseded: list[Callable[[str], None]] = []
        """For whoever else remembers calls by their ids."""
        self.is_closed = False
        self.on_subscribers_changed: Callable[[], None] = lambda: None
        self._subscribers: defaultdict[str | None, set[Subscriber]] = defaultdict(set)
        """By the stream that they follow; None follows all."""

    def state(self, stream: str) -> StreamState | None:
        return self.open.get(stream) or self.ended.get(stream)

    def publish(self, event: Event) -> None:
        event.at = datetime.now(UTC)
        text = Json(event)
        self.relay(event, text)
        self.announce(event, text)

    def announce(self, event: Event, text: Json) -> None:
        """To the sinks alone."""
        for sink in self.sinks:
            try:
                sink(event, text)
            except Exception:
                log.exception("a %s of %r did not reach one of its outputs", event.type, event.stream)

    def supersede(self, stream: str) -> None:
        """The id is the next call's from now on, so that an earlier call's decision cannot pass for that one's."""
        if state := self.state(stream):
            state.is_superseded = True
            if state.end:
                state.decision = None
        for notice in self.on_superseded:
            notice(stream)

    def erase(self, stream: str) -> None:
        """Keep nothing of it, from its end on."""
        if state := self.open.get(stream):
            state.is_erased = True
        if state := self.ended.pop(stream, None):
            self.overview.erase({state.start.call})

    def revise(self, revised: Callable[[Event], Event]) -> None:
        """Replace each event that is remembered."""
        for state in (*self.open.values(), *self.ended.values()):
            for event in filter(None, state.latest()):
                setattr(state, event.type, revised(event))
        self.overview.revise(revised)

    def relay(self, event: Event, text: Json) -> None:
        """To the subscribers alone. Another replica's event has been through that replica's sinks."""
        self._remember(event, KEEP_ENDED_SECONDS)
        for followed in (None, event.stream):
            for subscriber in self._subscribers.get(followed, ()):
                subscriber.offer(event, text)

    def restore(self, events: Iterable[Event]) -> None:
        """Of a stream that has ended, for what is left of its time."""
        for event in events:
            age = (datetime.now(UTC) - event.at).total_seconds() if event.at else 0
            self._remember(event, KEEP_ENDED_SECONDS - max(age, 0))

    def followed(self, kind: str) -> list[str | None]:
        """The streams whose events of that type some subscriber wants. None stands for all."""
        return [stream for stream, peers in self._subscribers.items() if any(peer.wants(kind) for peer in peers)]

    @contextmanager
    def subscribed(self, subscriber: Subscriber, since: datetime | None = None) -> Iterator[Subscriber]:
        """The subscriber first gets the state of the open streams that it follows, or what is new in any `since`."""
        known = self.ended | self.open if since else self.open
        states = known.values() if subscriber.stream is None else [known.get(subscriber.stream)]
        latest = chain.from_iterable(map(_in_order, [state.latest() for state in states if state]))
        subscriber.preface = (event for event in latest if not (since and event.at and event.at < since))
        peers = self._subscribers[subscriber.stream]
        peers.add(subscriber)
        self.on_subscribers_changed()
        try:
            with metrics.SUBSCRIBERS.track_inprogress():
                yield subscriber
        finally:
            peers.remove(subscriber)
            if not peers:
                del self._subscribers[subscriber.stream]
            self.on_subscribers_changed()

    async def wait_for(
        self, stream: str, kind: str, seconds: float | None, until: Callable[[], object] = lambda: True
    ) -> None:
        """For an event of that type, of the stream that is open now or later. Time may run out, or the daemon stop."""
        with suppress(TimeoutError), self.subscribed(Subscriber(stream, [kind])) as subscriber:
            async with asyncio.timeout(seconds):
                async for _ in subscriber:
                    if until():
                        return

    async def close(self, seconds: float) -> None:
        """Let the subscribers read what is left."""
        self.is_closed = True
        for peers in self._subscribers.values():
            for subscriber in peers:
                subscriber.close()
        for _ in range(round(seconds / 0.01)):
            if self._subscribers:
                await asyncio.sleep(0.01)

    def _remember(self, event: Event, seconds: float) -> None:
        if isinstance(event, Start):
            self.ended.pop(event.stream, None)
            self.open[event.stream] = StreamState(stream=event.stream, start=event)
        elif event.type in StreamState.model_fields:
            state = self.open.get(event.stream) or self.ended[event.stream]
            setattr(state, event.type, event)
        self.overview.add(event)
        if isinstance(event, End):
            self.ended[event.stream] = self.open.pop(event.stream)
            if self.ended[event.stream].is_erased:
                seconds = 0
                self.overview.erase({event.call})
            asyncio.get_running_loop().call_later(seconds, self._forget, event.stream, event.at)
            if len(self.ended) > _MOST_ENDED:
                del self.ended[next(iter(self.ended))]

    def _forget(self, stream: str, ended_at: datetime | None) -> None:
        state = self.ended.get(stream)
        if state and state.end and state.end.at == ended_at:  # The name may have been used again since.
            del self.ended[stream]
        self.overview.expire()
