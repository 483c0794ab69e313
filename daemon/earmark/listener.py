"""Drives one stream on the caller's thread, waiting for each of its looks."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future

from earmark.engine import RECORDING_BATCH_HOPS, Batch, Engine, StreamSpec
from earmark.events import Event
from earmark.language.whisper import Whisper
from earmark.units import Floats


class Listener:
    def __init__(self, engine: Engine, whisper: Whisper, spec: StreamSpec) -> None:
        self._engine, self._whisper = engine, whisper
        self._sensing: Future[Batch] | None = None
        self.stream = engine.open(spec)

    def hear(self, samples: Floats) -> Iterator[Event]:
        """All the events that these samples complete."""
        self.stream.feed(samples)
        return self._events(self._engine.step)

    def hear_later(self, samples: Floats, helper: Executor) -> Iterator[Event]:
        """Several times faster: events come a batch late, while the helper senses the next batch."""
        self.stream.feed(samples)
        if self.stream.intake.whole_hops >= RECORDING_BATCH_HOPS:
            self._collect()
            batch = self._engine.next_batch(RECORDING_BATCH_HOPS, ahead=RECORDING_BATCH_HOPS)
            self._sensing = helper.submit(self._engine.sense, batch)
        return self._events(self._engine.advance)

    def finish(self) -> Iterator[Event]:
        self._collect()
        self.stream.close()
        return self._events(self._engine.step)

    def _collect(self) -> None:
        if self._sensing:
            self._engine.deliver(self._sensing.result())
            self._sensing = None

    def _events(self, go_on: Callable[[], int]) -> Iterator[Event]:
        while True:
            yield from self._engine.take_events()
            if look := self._engine.next_look():
                self._engine.finish(look, self._whisper.score(look.excerpt))
            elif not go_on():
                return
