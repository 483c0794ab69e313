"""Serialises each event once, fans it out, and remembers the state of recent streams."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from earmark.events import Decision, End, Event, Start, Status, Update
from earmark.server import metrics
from earmark.server.subscriber import Subscriber

log = logging.getLogger(__name__)

KEEP_ENDED_SECONDS = 300
_MOST_ENDED = 10_000

Sink = Callable[[Event, str], None]
"""Hears every event with its JSON, and must not block."""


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

    def latest(self) -> tuple[Event | None, ...]:
        return self.start, self.update, self.decision, self.status, self.end


def _in_order(events: Iterable[Event | None]) -> list[Event]:
    return sorted(filter(None, events), key=lambda event: event.seq)


class Hub:
    def __init__(self) -> None:
        self.open: dict[str, StreamState] = {}
        self.ended: dict[str, StreamState] = {}
        self.sinks: list[Sink] = []
        self.is_closed = False
        self.on_subscribers_changed: Callable[[], None] = lambda: None
        self._subscribers: defaultdict[str | None, set[Subscriber]] = defaultdict(set)
        """By the stream that they follow; None follows all."""

    def state(self, stream: str) -> StreamState | None:
        return self.open.get(stream) or self.ended.get(stream)

    def publish(self, event: Event) -> None:
        event.at = datetime.now(UTC)
        text = event.model_dump_json()
        self.relay(event, text)
        for sink in self.sinks:
            try:
                sink(event, text)
            except Exception:
                log.exception("a %s of %r did not reach one of its outputs", event.type, event.stream)

    def supersede(self, stream: str) -> None:
        if state := self.state(stream):
            state.is_superseded = True
            if state.end:
                state.decision = None

    def relay(self, event: Event, text: str) -> None:
        """To the subscribers alone. Another replica's event has been through that replica's sinks."""
        self._remember(event)
        for followed in (None, event.stream):
            for subscriber in self._subscribers.get(followed, ()):
                subscriber.offer(event, text)

    def followed(self, kind: str) -> list[str | None]:
        """The streams whose events of that type some subscriber wants. None stands for all."""
        return [stream for stream, peers in self._subscribers.items() if any(peer.wants(kind) for peer in peers)]

    @contextmanager
    def subscribed(self, subscriber: Subscriber) -> Iterator[Subscriber]:
        """The subscriber first hears the state of the open streams that it follows."""
        states = self.open.values() if subscriber.stream is None else [self.open.get(subscriber.stream)]
        subscriber.preface = chain.from_iterable(map(_in_order, [state.latest() for state in states if state]))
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

    async def close(self, patience: float) -> None:
        """Let the subscribers read what is left."""
        self.is_closed = True
        for peers in self._subscribers.values():
            for subscriber in peers:
                subscriber.close()
        for _ in range(round(patience / 0.01)):
            if self._subscribers:
                await asyncio.sleep(0.01)

    def _remember(self, event: Event) -> None:
        if isinstance(event, Start):
            self.ended.pop(event.stream, None)
            self.open[event.stream] = StreamState(stream=event.stream, start=event)
        elif event.type in StreamState.model_fields:
            state = self.open.get(event.stream) or self.ended[event.stream]
            setattr(state, event.type, event)
        if isinstance(event, End):
            self.ended[event.stream] = self.open.pop(event.stream)
            asyncio.get_running_loop().call_later(KEEP_ENDED_SECONDS, self._forget, event.stream, event.at)
            if len(self.ended) > _MOST_ENDED:
                del self.ended[next(iter(self.ended))]

    def _forget(self, stream: str, ended_at: datetime | None) -> None:
        state = self.ended.get(stream)
        if state and state.end and state.end.at == ended_at:  # The name may have been used again since.
            del self.ended[stream]
