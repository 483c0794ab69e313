"""Steps many streams together, and hands the models' work to whoever drives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from earmark.custom.model import CustomModel, load_models
from earmark.custom.panel import Panel
from earmark.engine.senses import Sensed, Senses, sense
from earmark.engine.stream import Stream, StreamSpec
from earmark.errors import StreamRefusedError
from earmark.events import End, Event
from earmark.language.whisper import Excerpt, Scores
from earmark.settings import Settings
from earmark.speakers.roster import Roster
from earmark.units import HOPS_PER_SECOND
from earmark.vad.echo import EchoFilter
from earmark.vad.model import load_vad
from earmark.vad.prompts import Prompts
from earmark.voice.model import VoiceModel
from earmark.voice.tracker import VoiceTracker

RECORDING_BATCH_HOPS = 400


@dataclass(frozen=True, slots=True)
class Look:
    """Speech for the language model. Its scores go back through `Engine.finish`."""

    stream: Stream
    excerpt: Excerpt
    waited_seconds: float
    """The audio that its stream heard while it queued."""


Batch = dict[Stream, list[Sensed]]
"""Hops for the fast path's models."""


class Engine:
    """A driver feeds its streams, calls `step` while it finds work, runs the looks and takes the events.

    A driver with threads takes a step apart: `next_batch`, `sense` on any thread, `deliver` and `advance`.
    """

    def __init__(
        self,
        voice_model: VoiceModel,
        settings: Settings,
        roster: Roster | None = None,
        models: Sequence[CustomModel] | None = None,
        prompts: Prompts | None = None,
    ) -> None:
        """Without a roster, nobody is enrolled. Without `models`, it loads the user's that the settings name."""
        self._custom = load_models(settings) if models is None else models
        self._vad, self._model = load_vad(settings.vad_model), voice_model
        self._settings, self._prompts = settings, prompts
        self.roster = roster or Roster(settings)
        self.streams: dict[str, Stream] = {}
        self._events: list[Event] = []
        self._waiting: dict[Stream, int] = {}
        """Streams that want a look, the longest waiting first, and since which hop."""
        self._being_looked_at: set[Stream] = set()
        self._being_sensed: set[Stream] = set()
        self._skipped = 0

    def open(self, spec: StreamSpec) -> Stream:
        if spec.id in self.streams:
            raise StreamRefusedError(f"a stream named {spec.id!r} is already open", "taken")
        self.check_room()
        senses = Senses(EchoFilter(self._prompts), self._vad.new_state(), self._model.new_state())
        voices = partial(VoiceTracker, self._model.card, self.roster)
        stream = Stream(spec, senses, voices, self._settings, Panel(self._custom), self._events.append)
        self.streams[spec.id] = stream
        return stream

    def check_room(self, streams: int = 1) -> None:
        if len(self.streams) + streams > self._settings.max_streams:
            raise StreamRefusedError(
                f"the limit of {self._settings.max_streams} streams (max_streams) is reached", "full"
            )

    def reconfigure(self, settings: Settings, prompts: Prompts | None) -> None:
        """New streams take all of them; open streams take the routes."""
        self._settings, self._prompts = settings, prompts
        for stream in self.streams.values():
            stream.reconfigure(settings)

    def step(self) -> int:
        """Advance every stream that has a hop by that hop. Returns how many did."""
        if batch := self.next_batch(RECORDING_BATCH_HOPS, ahead=0):
            self.deliver(self.sense(batch))
        return self.advance()

    def next_batch(self, most_hops: int, *, ahead: int) -> Batch:
        """The waiting hops of every stream that has no more than `ahead` sensed already."""
        batch: Batch = {}
        for stream in self.streams.values():
            if not (stream.has_ended or stream in self._being_sensed) and len(stream.sensed) <= ahead:
                with stream.contained():
                    if hops := stream.intake.take(most_hops, to_the_end=stream.is_closing):
                        batch[stream] = [*map(Sensed, hops)]
        self._being_sensed.update(batch)
        return batch

    def sense(self, batch: Batch) -> Batch:
        models = self.roster.models(self.roster.gallery)
        sense({stream.senses: hops for stream, hops in batch.items()}, self._vad, self._model, models)
        return batch

    def deliver(self, batch: Batch) -> None:
        self._being_sensed.difference_update(batch)
        for stream, hops in batch.items():
            stream.sensed.extend(hops)

    def advance(self) -> int:
        """Advance every stream that has a sensed hop by that hop. Returns how many did."""
        ready = [stream for stream in self.streams.values() if stream.can_advance]
        for stream in ready:
            with stream.contained():
                stream.advance()
                self._skipped += stream.judge.shed_backlog()
        return len(ready)

    def next_look(self) -> Look | None:
        """The most pressing look that is not yet under way."""
        for stream in self.streams.values():
            if stream.judge.wanted is not None and stream not in self._being_looked_at:
                self._waiting.setdefault(stream, stream.hops_heard)
        if not self._waiting:
            return None
        stream = min(self._waiting, key=_turn_in_queue)
        self._being_looked_at.add(stream)
        assert stream.judge.wanted is not None
        return Look(stream, stream.judge.wanted, (stream.hops_heard - self._waiting.pop(stream)) / HOPS_PER_SECOND)

    def finish(self, look: Look, scores: Scores | None) -> None:
        """None means that there is no language model, or that it failed."""
        self._being_looked_at.remove(look.stream)
        if not look.stream.has_ended:
            with look.stream.contained():
                look.stream.judge.resume(scores)

    def take_events(self) -> list[Event]:
        """A stream's id is free again once its `end` has been taken."""
        events = self._events.copy()
        self._events.clear()
        for event in events:
            if isinstance(event, End):
                stream = self.streams.pop(event.stream)
                self._waiting.pop(stream, None)
                stream.release()
        return events

    def take_skipped_looks(self) -> int:
        """How many checkpoints overload has cost since the last call."""
        skipped, self._skipped = self._skipped, 0
        return skipped


def _turn_in_queue(stream: Stream) -> int:
    """Callers who wait for a route come first, then whatever stands still for its look, then refreshes."""
    if stream.waits_for_looks or stream.is_closing:
        return 1
    return 2 if stream.judge.decider.has_decided else 0
