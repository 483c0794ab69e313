"""One stream's fast path: a hop in, an `update` out, and now and then a checkpoint for its judge."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from earmark.custom.panel import Panel
from earmark.engine.intake import Hop, Intake
from earmark.engine.judge import Cause, Checkpoint, Judge
from earmark.engine.senses import Sensed, Senses
from earmark.engine.speech import SpeechGate
from earmark.engine.stillness import mean_power
from earmark.events import Decision, End, Event, Start, Status, Update
from earmark.language.candidates import Candidates
from earmark.routing import choose_route
from earmark.settings import Settings
from earmark.speakers.model import Phrase
from earmark.speakers.roster import Roster
from earmark.units import HOPS_PER_SECOND, Floats
from earmark.voice.model import VoiceModel
from earmark.voice.tracker import SpeakerChange, VoiceTracker

_CHECKPOINT_HOPS = 5
"""Of speech, or of silence after it."""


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


class Stream:
    def __init__(
        self,
        spec: StreamSpec,
        model: VoiceModel,
        roster: Roster,
        settings: Settings,
        panel: Panel,
        emit: Callable[[Event], None],
    ) -> None:
        languages = settings.languages if spec.languages is None else spec.languages
        self.id = spec.id
        self.intake = Intake(spec.rate)
        self.senses = Senses(model.new_state())
        self.sensed: deque[Sensed] = deque()
        """Hops that the models have heard, waiting for `advance`."""
        self.hops_heard = 0
        self.judge = Judge(Candidates(languages, spec.priors), settings, self._emit)
        self.waits_for_looks = True
        """Recordings wait, so that every event repeats. Live audio does not."""
        self.taps: list[Callable[[float, Floats], None]] = []
        """Each is handed the time at a hop's end and its samples, at the engine's rate. None may block or raise."""
        self.is_closing = False
        self.has_ended = False
        self._gate = SpeechGate()
        self.voices = VoiceTracker(model.card, roster)
        self._panel = panel
        self._hops_to_decide = math.ceil(settings.decision.deadline_seconds * HOPS_PER_SECOND)
        self._deadline_hop = self._hops_to_decide
        self._publish = emit
        self.settings = settings
        self._seq, self._time = 0, 0.0
        self._reported: set[str] = set()
        self._emit(Start(source=spec.source, metadata=dict(spec.metadata), candidates=list(languages)))

    def feed(self, samples: Floats, rate: int | None = None) -> None:
        """Add mono samples, by default at the rate of those before."""
        if not self.is_closing:
            self.intake.add(samples, rate)

    def close(self) -> None:
        """No more audio will come. `end` follows once the rest is heard."""
        if not self.is_closing:
            self.is_closing = True
            self._end_if_drained()

    def expire(self) -> None:
        """The deadline has passed by the clock, though not in audio: decide on what there is."""
        if not self.is_closing:
            self._checkpoint(Cause.DEADLINE)

    def forget(self) -> None:
        """Decide afresh, with a new deadline, on the audio that has not been heard yet."""
        if not self.is_closing:
            self._checkpoint(Cause.FORGET)
            self.voices.end_turn()
            self._panel.forget()
            self.senses.phrase = Phrase()
            self._deadline_hop = self.hops_heard + self._hops_to_decide

    def release(self) -> None:
        """Drop the last seconds of speech now. A stream is in a cycle, which an idle daemon may never collect."""
        self.judge.release()
        self.voices.end_turn()
        self._gate = SpeechGate()

    def report(self, code: str, message: str) -> None:
        if not self.has_ended:
            self._emit(Status(code=code, message=message))

    def report_once(self, code: str, message: str) -> None:
        """For a fault that may recur with every packet."""
        if code not in self._reported:
            self._reported.add(code)
            self.report(code, message)

    @property
    def backlog(self) -> int:
        """Hops that have arrived and have not had their update."""
        return max(self.intake.whole_hops, 0) + self.intake.hops_taken - self.hops_heard

    @property
    def can_advance(self) -> bool:
        return bool(self.sensed) and not (self.waits_for_looks and self.judge.wanted is not None)

    def advance(self) -> None:
        """Take in the next of the `sensed` hops."""
        sensed = self.sensed.popleft()
        hop = sensed.hop
        self.hops_heard, self._time = self.hops_heard + 1, hop.time
        for tap in self.taps:
            tap(hop.time, hop.samples)
        is_speech = self._gate.hear(hop.samples, sensed.speech)
        change = self.voices.hear(sensed.digests)
        if not self._panel.is_empty:
            self._panel.hear(hop.samples, hop.original, is_speech, is_new_voice=bool(change))
            while self._panel.failures:
                self.report("model-failed", self._panel.failures.pop())
        self._report_bad_audio(hop)
        if hop.is_whole:
            self._update(hop.samples, sensed.speech)

        if change:
            self._checkpoint(Cause.TURN, change)
        elif is_speech and self._gate.spoken % _CHECKPOINT_HOPS == 0:
            self._checkpoint(Cause.SPEECH)
        elif self._gate.pause == _CHECKPOINT_HOPS and self._gate.spoken:
            self._checkpoint(Cause.PAUSE)
        if self.hops_heard == self._deadline_hop:
            self._checkpoint(Cause.DEADLINE)
        self._end_if_drained()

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

    def _checkpoint(self, cause: Cause, change: SpeakerChange | None = None) -> None:
        results, names = (
            (self.voices.conclude(), self.voices.names()) if cause is Cause.END else (self.voices.results, {})
        )
        has_audio = self.hops_heard > 0
        speech, custom = self._gate.snapshot(), self._panel.conclude() if cause is Cause.END else self._panel.results
        self.judge.add(Checkpoint(cause, speech, self.voices.speaker, results, has_audio, change, names, custom))

    def _emit(self, event: Event) -> None:
        if isinstance(event, Decision):
            event.route = choose_route(event, self.settings)
        event.stream, event.seq, event.time = self.id, self._seq, self._time
        self._seq += 1
        self.has_ended = isinstance(event, End)
        self._publish(event)
