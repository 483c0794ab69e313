"""Steps many streams together, and hands their language looks to whoever drives it."""

from dataclasses import dataclass

import numpy as np

from earmark.engine.stream import Stream, StreamSpec
from earmark.errors import StreamRefusedError
from earmark.events import End, Event
from earmark.language.whisper import Scores
from earmark.settings import Settings
from earmark.speakers.roster import Roster
from earmark.units import Floats
from earmark.voice.model import VoiceModel
from earmark.voice.tracker import listen


@dataclass(frozen=True, slots=True)
class Look:
    """Speech for the language model. Its scores go back through `Engine.finish`."""

    stream: Stream
    samples: Floats


class Engine:
    """A driver feeds its streams, calls `step` while it finds work, runs the looks and takes the events."""

    def __init__(self, voice_model: VoiceModel, settings: Settings, roster: Roster | None = None) -> None:
        """Without a roster, nobody is enrolled."""
        self._model, self._settings = voice_model, settings
        self.roster = roster or Roster(settings)
        self.streams: dict[str, Stream] = {}
        self._events: list[Event] = []
        self._waiting: dict[str, Stream] = {}
        """Streams that want a look, the longest waiting first."""
        self._being_looked_at: set[str] = set()
        self._skipped = 0

    def open(self, spec: StreamSpec) -> Stream:
        if spec.id in self.streams:
            raise StreamRefusedError(f"a stream named {spec.id!r} is already open", "taken")
        self.check_room()
        stream = self.streams[spec.id] = Stream(spec, self._model, self.roster, self._settings, self._events.append)
        return stream

    def check_room(self, streams: int = 1) -> None:
        if len(self.streams) + streams > self._settings.max_streams:
            raise StreamRefusedError(
                f"the limit of {self._settings.max_streams} streams (max_streams) is reached", "full"
            )

    def step(self) -> int:
        """Advance every stream that has a hop by that hop, as one batch. Returns how many did."""
        batch = [stream for stream in self.streams.values() if stream.has_hop]
        if batch:
            hops = np.array([stream.intake.take() for stream in batch])
            speech, evidence = self._model.hear(hops, [stream.voice_state for stream in batch])
            speech, evidence = speech.mean(axis=1), evidence.sum(axis=1)
            if talking := [row for row, stream in enumerate(batch) if stream.is_speech(float(speech[row]))]:
                listen(self.roster, hops[talking], [batch[row].voices for row in talking])
            for row, stream in enumerate(batch):
                stream.advance(hops[row].copy(), float(speech[row]), evidence[row])
                self._skipped += stream.judge.shed_backlog()
        return len(batch)

    def next_look(self) -> Look | None:
        """The most pressing look that is not yet under way. First decisions come before refreshes."""
        for stream in self.streams.values():
            if stream.judge.wanted is not None and stream.id not in self._being_looked_at:
                self._waiting.setdefault(stream.id, stream)
        if not self._waiting:
            return None
        stream = min(self._waiting.values(), key=lambda s: s.judge.decider.has_decided and not s.is_closing)
        del self._waiting[stream.id]
        self._being_looked_at.add(stream.id)
        assert stream.judge.wanted is not None
        return Look(stream, stream.judge.wanted)

    def finish(self, look: Look, scores: Scores | None) -> None:
        """None means that there is no language model, or that it failed."""
        self._being_looked_at.remove(look.stream.id)
        look.stream.judge.resume(scores)

    def take_events(self) -> list[Event]:
        """A stream's id is free again once its `end` has been taken."""
        events = self._events.copy()
        self._events.clear()
        for event in events:
            if isinstance(event, End):
                self.streams.pop(event.stream).release()
        return events

    def take_skipped_looks(self) -> int:
        """How many checkpoints overload has cost since the last call."""
        skipped, self._skipped = self._skipped, 0
        return skipped
