"""One stream's fast path: a hop in, an `update` out, and now and then a checkpoint for its judge."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from earmark.custom.panel import Panel
from earmark.engine.clocks import Clocks, Timeout
from earmark.engine.ending import last_events
from earmark.engine.intake import Hop, Intake
from earmark.engine.judge import Cause, Checkpoint, Judge
from earmark.engine.senses import Sensed, Senses
from earmark.engine.speech import CLEAR_ABOVE, SpeechGate
from earmark.engine.stillness import mean_power
from earmark.events import Decision, End, Event, Start, Status, Update
from earmark.language.candidates import Candidates
from earmark.routing import choose_route
from earmark.settings import Settings
from earmark.speakers.model import Phrase
from earmark.units import HOPS_PER_SECOND, Floats
from earmark.voice.tracker import SpeakerChange, VoiceTracker

log = logging.getLogger(__name__)

_CHECKPOINT_HOPS = 5
"""Of speech, or of silence after it."""
_OWN_TURN_HOPS = 15
"""Faint speech of this length is another voice, and not the caller's soft beginning."""
_FALSE_START_HOPS = 40
_CAUSES = {Timeout.PAUSE: Cause.PAUSE, Timeout.DEADLINE: Cause.DEADLINE}


@dataclass(frozen=True)
class StreamSpec:
    id: str
    rate: int
    source: str
    languages: tuple[str, ...] | None = None
    """None takes the settings' candidates; empty means any language."""
    priors: Mapping[str, float] = field(default_factory=dict)
    """The expected share of some of the languages, or of `other`."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    decision: Mapping[str, object] = field(default_factory=dict)
    """Checked values, in place of some of the `decision` settings."""
    is_paused: bool = False
    has_outbound: bool = False
    """Its outbound leg starts with it, on the same clock."""


class Stream:
    def __init__(
        self,
        spec: StreamSpec,
        senses: Senses,
        new_voices: Callable[[], VoiceTracker],
        settings: Settings,
        panel: Panel,
        emit: Callable[[Event], None],
    ) -> None:
        languages = settings.languages if spec.languages is None else spec.languages
        self.id, self._own_decision = spec.id, spec.decision
        self.reconfigure(settings)
        self.intake = Intake(spec.rate)
        self.intake.pause(spec.is_paused)
        if spec.has_outbound:
            self.intake.begin_outbound()
        self.senses, self._panel = senses, panel
        self.voices, self._new_voices = new_voices(), new_voices
        self.sensed: deque[Sensed] = deque()
        """Hops that the models have heard, waiting for `advance`."""
        self.hops_heard = 0
        self.judge = Judge(Candidates(languages, spec.priors), self.settings, self._emit)
        self.clocks = Clocks(self.settings.decision)
        self.waits_for_looks = True
        """Recordings wait, so that every event repeats. Live audio does not."""
        self.taps: list[Callable[[float, Floats], None]] = []
        """Each is handed the time at a hop's end and its samples, at the engine's rate. None may block or raise."""
        self.contains_faults = False
        """Whether an exception ends the stream, as one among many calls, or is raised."""
        self.is_closing = False
        self.has_ended = False
        self._gate = SpeechGate()
        self._is_forgotten = False
        """Some speech is set aside, which the clocks know nothing of."""
        self._publish = emit
        self._seq, self._time = 0, 0.0
        self._reported: set[str] = set()
        self._latest: Update | Decision | None = None
        self._is_decided = False
        self._emit(Start(source=spec.source, metadata=dict(spec.metadata), candidates=list(languages)))

    def reconfigure(self, settings: Settings) -> None:
        decision = settings.decision.model_copy(update=self._own_decision)
        self.settings = settings.model_copy(update={"decision": decision})

    def feed(self, samples: Floats, rate: int | None = None) -> None:
        """Add mono samples, by default at the rate of those before."""
        if not self.is_closing:
            self.intake.add(samples, rate)

    def close(self) -> None:
        """No more audio will come. `end` follows once the rest is heard."""
        if not self.is_closing:
            self.is_closing = True
            self._end_if_drained()

    @contextmanager
    def contained(self) -> Iterator[None]:
        """Around any work on this stream alone."""
        try:
            yield
        except Exception:
            if not self.contains_faults:
                raise
            log.exception("the stream %r failed", self.id)
            self._abort()

    def stall(self, seconds: float) -> None:
        """No audio has come for so long, which the clocks take for silence."""
        silent_hops = 0 if self.intake.is_paused else math.floor(seconds * HOPS_PER_SECOND)
        if not self.is_closing and (timeout := self.clocks.timeout(silent_hops)):
            self._checkpoint(_CAUSES[timeout])

    def expire(self) -> None:
        """The deadline has passed by the clock, though not in audio: decide on what there is."""
        if not self.is_closing:
            self._checkpoint(Cause.DEADLINE)

    def forget(self) -> None:
        """Decide afresh, with new clocks, on the audio that has not been heard yet."""
        if not self.is_closing:
            self.clocks, self._is_forgotten = Clocks(self.clocks.settings), self._gate.spoken > 0
            self._is_decided = False
            self._checkpoint(Cause.FORGET)
            with self.contained():
                self.voices.end_turn()
                self._panel.forget()
            self.senses.phrase = Phrase()

    def release(self) -> None:
        """Drop the last seconds of speech now. A stream is in a cycle, which an idle daemon may never collect."""
        self._gate = SpeechGate()
        with self.contained():
            self.judge.release()
            self.voices.end_turn()

    def report(self, code: str, message: str) -> None:
        self._emit(Status(code=code, message=message))

    def report_once(self, code: str, message: str) -> None:
        """For a fault that may recur with every packet."""
        if code not in self._reported:
            self._reported.add(code)
            self.report(code, message)

    @property
    def backlog(self) -> int:
        """Hops that have arrived and have not had their update."""
        return 0 if self.has_ended else max(self.intake.whole_hops, 0) + self.intake.hops_taken - self.hops_heard

    @property
    def can_advance(self) -> bool:
        return bool(self.sensed) and not (self.has_ended or (self.waits_for_looks and self.judge.wanted is not None))

    def advance(self) -> None:
        """Take in the next of the `sensed` hops."""
        sensed = self.sensed.popleft()
        hop = sensed.hop
        self.hops_heard, self._time = self.hops_heard + 1, hop.time
        for tap in self.taps:
            tap(hop.time, hop.samples)
        is_speech = self._gate.hear(sensed.heard.samples, sensed.speech)
        change = self.voices.hear(sensed.digests)
        is_new_caller, interruption = self._follow_caller(sensed, is_speech)
        change = change or interruption
        if not (self._panel.is_empty or hop.is_paused):
            self._panel.hear(hop.samples, hop.original, is_speech, is_new_voice=bool(change))
            while self._panel.failures:
                self.report("model-failed", self._panel.failures.pop())
        self._report_bad_audio(hop)
        if hop.is_whole:
            self._update(hop.samples, sensed.speech)

        if self._was_false_start():
            self._retract()
        elif is_new_caller or change:
            self._checkpoint(Cause.NEW_CALLER if is_new_caller else Cause.TURN, change)
        elif is_speech and self._gate.spoken % _CHECKPOINT_HOPS == 0:
            self._checkpoint(Cause.SPEECH)
        elif self._gate.pause == _CHECKPOINT_HOPS and self._gate.spoken:
            self._checkpoint(Cause.BREAK)
        if timeout := self.clocks.timeout():
            self._checkpoint(_CAUSES[timeout])
        self._end_if_drained()

    def _follow_caller(self, sensed: Sensed, is_speech: bool) -> tuple[bool, SpeakerChange | None]:
        """Whether what was heard before is no longer the caller's, and the turn that this shows."""
        clocks, heard = self.clocks, sensed.heard
        is_clear = sensed.speech > CLEAR_ABOVE
        clocks.tick(sensed.sound, is_clear=is_clear, is_playing=heard.is_playing, is_paused=sensed.hop.is_paused)
        if heard.missed:
            clocks.caller.disown(self._gate.positions(heard.missed))
        if not is_speech:
            return clocks.drop_aside(), None
        was_another = clocks.is_faint and clocks.caller.count >= _OWN_TURN_HOPS
        start = clocks.caller.hear(self._gate.spoken - 1, clocks.now, mean_power(heard.samples))
        return start is not None, self.voices.interrupt(start) if start is not None and was_another else None

    def _was_false_start(self) -> bool:
        """Music's first notes and an echo's first syllable pass for speech, until what follows shows what they are."""
        if not (0 < self._gate.spoken <= _FALSE_START_HOPS and self._gate.pause == _CHECKPOINT_HOPS):
            return False
        caller = self.clocks.caller.positions()
        is_clear = self._gate.snapshot().is_clear_at(caller, CLEAR_ABOVE)
        return self.clocks.is_holding and not (is_clear or self._is_forgotten)

    def _retract(self) -> None:
        self._gate.retract()
        self.clocks.drop_caller()
        self.voices = self._new_voices()
        self._panel.forget()
        self._checkpoint(Cause.FALSE_START)

    def _report_bad_audio(self, hop: Hop) -> None:
        if hop.had_bad_samples:
            self.report_once("bad-samples", "samples that are not finite, or far outside -1..1, are heard as silence")
        if finding := hop.wrong_encoding:
            advice = "Check the sender's encoding; Asterisk's Dial needs c(slin)"
            self.report_once("wrong-encoding", f"this 16-bit PCM seems to be {finding}, and is not heard. {advice}")

    def _update(self, samples: Floats, speech: float) -> None:
        self._emit(
            Update(
                speech=round(speech, 3),
                speech_seconds=self._gate.spoken / HOPS_PER_SECOND,
                level=round(10 * math.log10(mean_power(samples)), 1),
                results=self.judge.complete(self.voices.results) | self._panel.results,
                mixed=self.judge.tracker.mixed,
            )
        )

    def _end_if_drained(self) -> None:
        if self.is_closing and self.intake.is_empty and not self.backlog:
            self._checkpoint(Cause.END)

    def _abort(self) -> None:
        self.is_closing = True
        cause = Status(code="stream-failed", message="a bug in Earmark has ended this stream; the log has the details")
        for event in last_events(cause, self._latest, is_decided=self._is_decided):
            if isinstance(event, Decision):
                event.route = self.settings.decision.default_route
            self._emit(event)

    def _checkpoint(self, cause: Cause, change: SpeakerChange | None = None) -> None:
        if not self.has_ended:
            with self.contained():
                self.judge.add(self._snapshot(cause, change))

    def _snapshot(self, cause: Cause, change: SpeakerChange | None) -> Checkpoint:
        results, names = (
            (self.voices.conclude(), self.voices.names()) if cause is Cause.END else (self.voices.results, {})
        )
        return Checkpoint(
            cause,
            self._gate.snapshot(),
            self.clocks.caller.positions(),
            self.clocks.may_decide_early,
            self.voices.speaker,
            results,
            has_audio=self.hops_heard > 0,
            change=change,
            names=names,
            custom=self._panel.conclude() if cause is Cause.END else self._panel.results,
        )

    def _emit(self, event: Event) -> None:
        if self.has_ended:
            return
        if isinstance(event, Decision):
            event.route, self._is_decided = event.route or choose_route(event, self.settings), True
        if isinstance(event, Update | Decision):
            self._latest = event
        event.stream, event.seq, event.time = self.id, self._seq, self._time
        self._seq += 1
        self.has_ended = isinstance(event, End)
        self._publish(event)
