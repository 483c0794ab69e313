"""Drives many streams together: batches their hops for the fast path, and queues their windows for the slow one."""

import logging
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from earmark.engine.inference import HopOutputs, ModelSlots, ModelState, infer
from earmark.engine.jobs import DeadlineQueue, Purpose
from earmark.engine.models import LinePrompts, Models
from earmark.engine.settings import EngineSettings
from earmark.engine.stream import Stream, StreamSpec
from earmark.engine.timeline import Ending
from earmark.engine.workers import INLINE, Outcome, T, Workers
from earmark.errors import StreamRefusedError
from earmark.events import Event, Status, Transcript
from earmark.language.model import Scores
from earmark.speakers.diarization.beam import Beam
from earmark.words.requests import Intent
from earmark.words.transcription import Transcriber

log = logging.getLogger(__name__)

RECORDING_BATCH_HOPS = 400
"""Enough for several phrases to run side by side."""

NO_TRANSCRIBER = "no model for transcripts is loaded; see /v1/status, or with the light model set transcript.model"

Batch: TypeAlias = dict[Stream, list[HopOutputs]]


class Job(NamedTuple):
    """Any thread may do its `work`. The engine's thread `then` takes the outcome."""

    work: Callable[[], Any]
    then: Callable[[Outcome[Any]], None]
    purpose: Purpose


class Engine:
    """Feed its streams, and iterate over `run`.

    An owner with threads takes `run` apart: it calls `start_batch`, `next_job`, `advance` and `take_events` whenever
    audio has come or a job has finished. Each of those looks only at the streams that have changed.
    """

    def __init__(self, models: Models, settings: EngineSettings, clock: Callable[[], float] = lambda: 0) -> None:
        """The `clock` gives the jobs their deadlines. Without one, their order repeats."""
        self.models, self.settings, self._slots = models, settings, ModelSlots(models)
        self.streams: dict[str, Stream] = {}
        self._events: list[Event] = []
        self._jobs = DeadlineQueue[tuple[Stream, bool]](clock)
        """By the stream, and whether the job is a transcript."""
        self._changed: dict[str, None] = {}
        self._fed: dict[Stream, None] = {}
        self._ready: dict[Stream, None] = {}
        """Three ordered sets: the streams that have news, those with hops for the models, and those with outputs."""
        self._ended: list[ModelState] = []
        self._is_inferring, self._skipped = False, 0

    def open(self, spec: StreamSpec) -> Stream:
        if spec.id in self.streams:
            raise StreamRefusedError.taken(spec.id)
        stream = Stream(spec, self.models, self.settings, self._events.append, self._changed.setdefault)
        self.streams[spec.id] = stream
        return stream

    def reconfigure(self, settings: EngineSettings, prompts: LinePrompts) -> None:
        """New streams take all of them; open streams take the routes."""
        self.settings, self.models.prompts = settings, prompts
        for stream in self.streams.values():
            stream.reconfigure(settings)

    def run(self, *, starts_batches: bool = True, jobs: Workers = INLINE) -> Iterator[Event]:
        """All the events that the audio so far gives. Unless it `starts_batches`, a job may be left under way."""
        while True:
            yield from self.take_events()
            if job := self.next_job():
                # With nothing to do meanwhile, it runs here, where Ctrl-C can stop a model's conversion.
                is_all = starts_batches and not (self._ready or self._fed)
                (INLINE if is_all else jobs).start(job.work, job.then)
                continue
            if starts_batches:
                self.start_batch(INLINE, RECORDING_BATCH_HOPS, ahead=0)
            has_advanced = self.advance()
            if not (jobs.join(waits=not has_advanced and (starts_batches or bool(self._ready))) or has_advanced):
                yield from self.take_events()
                return

    def start_batch(self, workers: Workers, most_hops: int, *, ahead: int) -> bool:
        """Run the fast path's models on the waiting hops of each stream that has no more than `ahead` ready.

        Returns whether it has. It does not while a batch is under way.
        """
        if self._is_inferring:
            return False
        self._notice_changes()
        batch: Batch = {}
        for stream in [stream for stream in self._fed if len(stream.ready) <= ahead]:
            del self._fed[stream]
            with stream.contained():
                if hops := stream.input.take(most_hops, to_the_end=stream.is_closing):
                    batch[stream] = [*map(HopOutputs, hops)]
        if batch:
            self._is_inferring = True
            # For a silent microphone, waking a thread would cost more than the job.
            is_idle = len(batch) == 1 and not any(one.needs_models for hops in batch.values() for one in hops)
            (INLINE if is_idle else workers).start(
                partial(_infer, self._slots, batch), partial(self._take_batch, batch)
            )
        return bool(batch)

    def next_job(self, purposes: Container[Purpose] = (*Purpose,)) -> Job | None:
        """The one with the earliest deadline. It is under way until its `then` is called."""
        self._notice_changes()
        if not (started := self._jobs.start(purposes)):
            return None
        (stream, is_transcript), purpose = started
        if is_transcript:
            return Job(self._transcription(stream), partial(self._finish_transcribing, stream), purpose)
        wanted = stream.slow_path.wanted
        assert wanted is not None
        if callable(wanted):
            return Job(wanted, partial(self._finish_ending, stream), purpose)
        return Job(partial(self.models.run, wanted), partial(self._finish_scoring, stream, wanted), purpose)

    def advance(self) -> int:
        """Advance every stream that has a hop ready by that hop. Returns how many did."""
        ready = [stream for stream in self._ready if stream.can_advance]
        beams = []
        for stream in ready:
            with stream.contained():
                beams.append(stream.diarizer.offer(stream.ready[0].evidence))
        with suppress(Exception):  # Then each steps by itself, and the fault shows in its own stream.
            Beam.step(filter(None, beams))
        for stream in [stream for stream in ready if not stream.has_ended]:
            with stream.contained():
                stream.advance()
                self._skipped += 0 if stream.runs_ahead else stream.slow_path.shed_backlog()
            if not stream.ready:
                del self._ready[stream]
        return len(ready)

    def take_events(self) -> list[Event]:
        """A stream's id is free again once its `end` has been taken."""
        events = self._events.copy()
        self._events.clear()
        for event in events:
            if event.type == "end":
                (stream := self.streams.pop(event.stream)).release()
                self._notice(stream)
                self._ready.pop(stream, None)
                self._ended.append(stream.state)
        while self._ended and not self._is_inferring:
            self._slots.release(self._ended.pop())
        return events

    @property
    def queue_delay(self) -> float:
        return self._jobs.delay

    def take_skipped(self) -> int:
        """How many jobs overload has cost since the last call."""
        skipped, self._skipped = self._skipped, 0
        return skipped

    def _notice_changes(self) -> None:
        for name in self._changed:
            if stream := self.streams.get(name):
                self._notice(stream)
        self._changed.clear()

    def _notice(self, stream: Stream) -> None:
        if stream.has_hops:
            self._fed[stream] = None
        else:
            self._fed.pop(stream, None)
        self._jobs.update((stream, False), None if stream.has_ended else stream.slow_path.wanted, _purpose(stream))
        if stream.transcripts:
            self._jobs.update((stream, True), stream.transcripts.wanted, Purpose.TRANSCRIPT)

    def _take_batch(self, batch: Batch, outcome: Outcome[dict[Stream, str]]) -> None:
        self._is_inferring = False
        for stream, fault in outcome().items():
            stream.has_failed_inference = True
            stream.report("hearing-failed", f"a fault made some audio count as silence: {fault}", once=True)
            batch[stream] = [HopOutputs(one.hop) for one in batch[stream]]
        for stream, hops in batch.items():
            if not stream.has_ended:
                stream.ready.extend(hops)
                self._ready[stream] = None

    def _finish_scoring(self, stream: Stream, job: object, outcome: Outcome[Scores | Intent | None]) -> None:
        self._finish(stream, is_transcript=False)
        if stream.slow_path.wanted is job:  # Or else it was given up meanwhile.
            _hand_over(stream, outcome, stream.slow_path.resume, "look-failed", "the language model")

    def _finish_ending(self, stream: Stream, outcome: Outcome[Ending]) -> None:
        self._finish(stream, is_transcript=False)
        if not stream.has_ended:
            with stream.contained():
                stream.slow_path.resume(outcome())

    def _transcription(self, stream: Stream) -> Callable[[], list[Transcript | Status]]:
        assert stream.transcripts
        assert stream.transcripts.wanted
        if recogniser := self.models.optional.transcriber():
            if self.models.optional.lacks_transcriber:
                cause = f"{self.settings.transcript.model} is not loaded, so a smaller model writes the text"
                stream.report("transcript-degraded", cause, once=True)
            transcriber = Transcriber(recogniser, stream.settings.transcript, self.models.language)
            return partial(transcriber.transcribe, stream.transcripts.wanted)
        stream.report("transcript-unavailable", NO_TRANSCRIBER, once=True)
        return list

    def _finish_transcribing(self, stream: Stream, outcome: Outcome[list[Transcript | Status]]) -> None:
        assert stream.transcripts
        self._finish(stream, is_transcript=True)
        _hand_over(stream, outcome, stream.transcripts.resume, "transcript-failed", "the model for transcripts")

    def _finish(self, stream: Stream, *, is_transcript: bool) -> None:
        self._jobs.finish((stream, is_transcript))
        self._changed[stream.id] = None


def _infer(slots: ModelSlots, batch: Batch) -> dict[Stream, str]:
    """Returns the faults. A stream that has had one runs apart, so that it cannot spoil another batch."""
    parts, faults = [[stream for stream in batch if not stream.has_failed_inference]], {}
    parts += [[stream] for stream in batch if stream.has_failed_inference]
    for part in filter(None, parts):
        try:
            infer(slots, {stream.state: batch[stream] for stream in part})
        except Exception as error:
            if not all(stream.contains_faults for stream in part):
                raise
            if not part[0].has_failed_inference:
                log.exception("the voice models failed on %s", ", ".join(repr(stream.id) for stream in part))
            if len(part) > 1:
                parts += [[stream] for stream in part]
            else:
                faults[part[0]] = str(error)
    return faults


def _hand_over(stream: Stream, outcome: Outcome[T], resume: Callable[[T | None], None], code: str, model: str) -> None:
    """A failure costs one result, and the stream goes on."""
    result = None
    try:
        result = outcome()
    except Exception as error:
        if not stream.contains_faults:
            raise
        log.exception("%s failed", model)
        stream.report(code, f"{model} failed: {error}")
    if not stream.has_ended:
        with stream.contained():
            resume(result)


def _purpose(stream: Stream) -> Purpose:
    if stream.is_offline and not stream.is_awaited:
        return Purpose.CHECK
    if not stream.slow_path.policy.choice:
        return Purpose.DECISION
    return Purpose.END if stream.is_closing else Purpose.CHECK
