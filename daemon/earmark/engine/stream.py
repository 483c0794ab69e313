"""One stream's fast path: a hop in, an `update` out, and a checkpoint for its slow path."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from earmark.audio.level import mean_power
from earmark.common.calls import Leg
from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.custom.tracker import CustomTrackers
from earmark.engine.inference import HopOutputs, ModelState
from earmark.engine.input_buffer import Hop, InputBuffer
from earmark.engine.models import Models
from earmark.engine.outbox import Outbox, last_events
from earmark.engine.settings import EngineSettings
from earmark.engine.slow_path import Checkpoint, SlowPath
from earmark.engine.timeline import Ending
from earmark.engine.transcripts import Transcripts
from earmark.events import Event, Start, Status, Update
from earmark.language.candidates import Candidates
from earmark.policy.caller import Caller
from earmark.speakers.diarization.clustering import TRAITS
from earmark.speakers.diarization.one_voice import OneVoice
from earmark.speakers.diarization.tracker import Diarizer, Speaker, SpeakerChange
from earmark.speakers.embedding.model import Phrase
from earmark.speakers.second_pass.reviewer import Reviewer
from earmark.vad.speech_buffer import BREAK_HOPS, CLEAR_ABOVE, WORTH_SCORING_ABOVE, SpeechBuffer
from earmark.words.phrases import PhraseCutter, SpokenPhrase
from earmark.words.transcription import PendingPhrase, unwritten

log = logging.getLogger(__name__)

_FALSE_START_HOPS = 40
"""Speech that has lasted longer is kept, whatever follows."""
_MOST_HOPS_AHEAD = 1200
"""Of the slow path. Their audio is kept until it has caught up."""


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
    speakers: int | None = None
    """How many people talk, if that is known."""
    transcribe: bool | None = None
    """None takes the settings' word."""
    ends_with_words: bool = False
    """Each segment of its `end` lists them."""
    results: tuple[str, ...] | None = None
    """The built-in results that are wanted. None takes the settings' word."""
    call: str = ""
    """The id that its sender gave the call, by which legs that connect apart find each other."""
    leg: Leg = Leg.INBOUND
    is_live: bool | None = None
    """None where a sender may bring either live audio or a recording. Its pace then tells."""
    is_recording: bool = False
    """It is whole, so Whisper-small may hear it again at its end."""
    ends_at_decision: bool = False
    is_attended: bool = False
    """Earmark itself plays the line's prompts to it, and so knows every echo that it can have."""
    line: str | None = None
    label: str | None = None
    """The true language, for the history. The engine does not look at it."""
    remembered: str | None = None
    """The language of this number's earlier calls."""
    hops_an_update: int = 1
    """More than one is for a recording whose updates only show its progress."""

    @property
    def is_caller(self) -> bool:
        """Or else it is what is played to a caller."""
        return self.leg is Leg.INBOUND

    def start(self, settings: EngineSettings) -> Start:
        languages = [*(settings.on_line(self.line).languages if self.languages is None else self.languages)]
        return Start(
            stream=self.id, source=self.source, metadata={**self.metadata}, candidates=languages, line=self.line
        )


class Stream:
    def __init__(
        self,
        spec: StreamSpec,
        models: Models,
        settings: EngineSettings,
        publish: Callable[[Event], None],
        on_change: Callable[[str], None],
    ) -> None:
        """`on_change` is given its id whenever it may have new audio, or want another job."""
        start, settings, self._line = spec.start(settings), settings.for_call(spec.line, spec.decision), spec.line
        results = spec.results or settings.results
        self.id, self._own_decision, self._on_change = spec.id, spec.decision, on_change
        priors = spec.priors or settings.priors_among(start.candidates)
        self._candidates = Candidates(start.candidates, priors, spec.remembered if "language" in results else None)
        self._outbox = Outbox(start, publish)
        self._emit = self._outbox.emit
        self.transcripts: Transcripts | None = None
        if settings.transcript.enabled if spec.transcribe is None else spec.transcribe:
            self.transcripts = Transcripts(
                self._emit,
                self._candidates.label_of,
                translates=settings.transcript.translate,
                ends_with_words=spec.ends_with_words,
            )
        self._phrases = PhraseCutter()
        self.input = InputBuffer(spec.rate)
        self.input.pause(spec.is_paused)
        if spec.has_outbound:
            self.input.begin_outbound()
        self.state, self._custom = ModelState(models, results, spec.line), CustomTrackers(models.custom.tracked)
        # A child's gender is unsure, so gender needs the age too.
        traits = partial(models.voices[TRAITS].card.traits, wanted={*results, *["age"] * ("gender" in results)})
        self._new_diarizer: Callable[[], Diarizer | OneVoice] = partial(OneVoice, traits)
        self._reviewer = Reviewer(models.optional.second_pass) if spec.is_recording and "speaker" in results else None
        if "speaker" in results:
            review = self._reviewer.review_of if self._reviewer else None
            self._new_diarizer = partial(Diarizer, models.diarization, traits, models.registry, spec.speakers, review)
        self.diarizer = self._new_diarizer()
        self.ready: deque[HopOutputs] = deque()
        """Hops that have been through the models, waiting for `advance`."""
        self.hops_done = self._hops_ahead = 0
        self._hops_an_update, self.runs_ahead = spec.hops_an_update, spec.hops_an_update > 1 and not self.transcripts
        """Only updates need the fast path to wait for the slow one."""
        has_second = models.has_second_opinion(settings, start.candidates)
        self.slow_path = SlowPath(
            self._candidates,
            models.policy,
            settings,
            self._emit,
            self.transcripts,
            results=results,
            is_caller=spec.is_caller,
            has_second=has_second and spec.is_caller,
            is_recording=spec.is_recording,
            asks_again=spec.is_attended and bool(settings.attendant.again or settings.attendant.menu),
        )
        self._new_caller = partial(Caller, knows_all_echo=spec.is_attended)
        self._caller = self._new_caller()
        self.menu = {entry.key: code for code, entry in settings.attendant.menu.items()} if spec.is_attended else {}
        self.is_offline = True
        """A recording waits for the language model, so that every event repeats. Live audio does not."""
        self.is_awaited = False
        """A program waits for its decision, so it comes before recordings even while it is offline."""
        self.tap: Callable[[int, Floats], None] | None = None
        """It is handed each hop's number and its samples, at the engine's rate."""
        self.on_checkpoint: Callable[[Checkpoint], None] = self.slow_path.add
        self.contains_faults = False
        """Whether an exception ends the stream, as one among many calls, or is raised."""
        self.is_closing = self.has_failed_inference = False
        self._speech = SpeechBuffer()
        self._is_forgotten = False
        """Some speech is set aside, which is not the present caller's."""
        self._reported: set[str] = set()
        self._is_keying_in = False
        self._emit(start)

    @property
    def settings(self) -> EngineSettings:
        return self.slow_path.settings

    @property
    def is_decided(self) -> bool:
        return self._outbox.is_decided

    @property
    def has_ended(self) -> bool:
        return self._outbox.has_ended

    def reconfigure(self, settings: EngineSettings) -> None:
        """A call whose line has gone keeps that line's routes."""
        if self._line is None or self._line in settings.lines:
            self.slow_path.settings = settings.for_call(self._line, self._own_decision)

    def wake_by(self, wake: Callable[[], object]) -> None:
        """From now on, it does not wait for users' models in `advance`. Their threads call `wake` instead."""
        self._custom.wake = wake

    def feed(self, samples: Floats, rate: int | None = None) -> None:
        """Add mono samples, by default at the rate of those before."""
        if not self.is_closing:
            self.input.add(samples, rate)
            self._on_change(self.id)

    def close(self) -> None:
        """No more audio will come. `end` follows once the rest is heard."""
        if not self.is_closing:
            self.is_closing = True
            self._on_change(self.id)
            self._end_if_drained()

    @contextmanager
    def contained(self) -> Iterator[None]:
        """Around any work on this stream alone."""
        self._on_change(self.id)
        try:
            yield
        except Exception:
            if not self.contains_faults:
                raise
            log.exception("the stream %r failed", self.id)
            self.abort()

    def stall(self, seconds: float) -> None:
        """No audio has come for so long, which the timeouts take for silence."""
        if not (self.is_closing or self.input.is_paused):
            self._pass_time(now=self._caller.state.now + math.floor(seconds * HOPS_PER_SECOND))

    def end_phrase(self) -> None:
        """No more audio is coming for now, so the words so far need not wait for their pause."""
        with self.contained():
            self._queue_transcript(self._phrases.flush(), self.diarizer.talking)

    def expire(self) -> None:
        """The deadline has passed by the clock, though not in audio: decide on what there is."""
        if not self.is_closing:
            self._pass_time(age=math.inf)

    def press(self, key: str) -> None:
        """Once a routed caller presses a key that no rule names, their keys are for someone else, and may be a PIN."""
        if key in self.menu and not (self.is_decided or self.is_closing or self.input.is_paused):
            with self.contained():
                return self.slow_path.choose(self._checkpoint(), self.menu[key])
        is_named = any(key in (route.digits or ()) for route in self.settings.routes)
        self._is_keying_in |= not is_named and self.is_decided
        if is_named and not (self.is_closing or self.input.is_paused or self._is_keying_in):
            with self.contained():
                self.slow_path.press(self._checkpoint(), key)
        return None

    def forget(self) -> None:
        """Decide afresh, with new timeouts, on the audio that has not been heard yet."""
        if not self.is_closing:
            with self.contained():
                self.slow_path.forget(self._checkpoint())
                self._caller, self._is_forgotten = self._new_caller(), self._speech.spoken > 0
                self._outbox.is_decided = self._is_keying_in = False
                self.diarizer.end_turn()
                self._custom.forget()
            self.state.phrase = Phrase()

    def release(self) -> None:
        """After its end. Drops the last seconds of speech, and the jobs that refer back to the stream."""
        self._speech, self._phrases, self.state.phrase = SpeechBuffer(), PhraseCutter(), Phrase()
        if self.transcripts:
            self.transcripts.release()
        self.slow_path.release()

    def report(self, code: str, message: str, *, once: bool = False) -> None:
        """Give a `status` event. `once` is for a fault that may recur with every packet."""
        if not (once and code in self._reported):
            self._reported.add(code)
            self._emit(Status(code=code, message=message))

    @property
    def backlog(self) -> int:
        """Hops that have arrived and have not had their update."""
        return 0 if self.has_ended else max(self.input.whole_hops, 0) + self.input.hops_taken - self.hops_done

    @property
    def has_hops(self) -> bool:
        """That have arrived, and have not gone to the models."""
        return not self.has_ended and (self.input.whole_hops > 0 or (self.is_closing and not self.input.is_empty))

    @property
    def is_settled(self) -> bool:
        """Nothing more will happen until more audio comes."""
        is_busy = self.slow_path.wanted is not None or bool(self.transcripts and self.transcripts.wanted)
        return not is_busy and self.backlog <= self.input.awaiting_outbound

    @property
    def can_advance(self) -> bool:
        has_room = self.runs_ahead and self._hops_ahead < _MOST_HOPS_AHEAD
        is_waiting = (self.slow_path.wanted and not has_room) or (self.transcripts and self.transcripts.is_behind)
        return bool(self.ready) and not (
            self.has_ended or (self.is_offline and is_waiting) or self._custom.would_block()
        )

    def advance(self) -> None:
        """Take in the next of the `ready` hops, whose evidence the diarizer has been offered."""
        outputs = self.ready.popleft()
        hop = outputs.hop
        self.hops_done, self._outbox.time = self.hops_done + 1, hop.time
        self._hops_ahead = self._hops_ahead + 1 if self.slow_path.wanted else 0
        if self.tap:
            self.tap(self.hops_done - 1, hop.samples)
        kept = self._speech.add(outputs.clean.samples, outputs.speech, is_speech := outputs.is_speech)
        if self._reviewer:
            self._reviewer.add(kept)
        change = self.diarizer.update()
        is_new_caller, interruption = self._follow_caller(outputs)
        change = change or interruption
        if not (self._custom.is_empty or hop.is_paused):
            self._custom.update(hop.samples, hop.original, is_speech, is_new_voice=bool(change))
            while self._custom.failures:
                self.report("model-failed", self._custom.failures.pop())
        self._report_bad_audio(hop)
        if hop.is_whole and self.hops_done % self._hops_an_update:
            self._outbox.skip()
        elif hop.is_whole:
            self._update(hop.samples, outputs.speech)

        if self.transcripts:
            if change:
                self._queue_transcript(self._phrases.cut_at(change.position), change.finished)
            self._queue_transcript(self._phrases.add(kept), self.diarizer.talking)
        if is_false_start := self._was_false_start():
            self._retract()
            change = None
        self._leave(self._checkpoint(change=change, is_new_caller=is_new_caller, is_false_start=is_false_start))
        self._end_if_drained()

    def _follow_caller(self, outputs: HopOutputs) -> tuple[bool, SpeakerChange | None]:
        """Whether what was heard before is no longer the caller's, and the turn that this shows."""
        caller, (samples, is_playing, missed) = self._caller, outputs.clean
        if missed:
            caller.disown(self._speech.positions(missed))
        if outputs.hop.is_paused:
            caller.add_paused()
            return False, None
        if not outputs.is_speech:
            return caller.add_sound(outputs.sound, mean_power(samples), is_playing=is_playing), None
        was_another, is_clear = caller.was_another_voice, outputs.speech > CLEAR_ABOVE
        start = caller.add_speech(
            self._speech.spoken - 1, mean_power(samples), is_clear=is_clear, is_playing=is_playing
        )
        return start is not None, self.diarizer.interrupt(start) if start is not None and was_another else None

    def _queue_transcript(self, phrase: SpokenPhrase | None, speaker: Speaker) -> None:
        """Whisper makes words of whatever it is given, so speech must be clear during music, or if it is short."""
        if not phrase:
            return
        least = WORTH_SCORING_ABOVE if len(phrase.spoken) < HOPS_PER_SECOND else 0
        if phrase.speech > (CLEAR_ABOVE if self._caller.is_holding else least):
            self.slow_path.add(PendingPhrase(phrase, speaker.label, self._candidates))
        else:
            self._emit(unwritten(phrase))

    def _was_false_start(self) -> bool:
        """Music's first notes and an echo's first syllable pass for speech, until what follows shows what they are."""
        if not (0 < self._speech.spoken <= _FALSE_START_HOPS and self._speech.pause == BREAK_HOPS):
            return False
        is_clear = self._speech.snapshot().is_clear_at(self._caller.state.positions, CLEAR_ABOVE)
        return self._caller.is_holding and not (is_clear or self._is_forgotten)

    def _retract(self) -> None:
        self._speech.retract()
        self._caller.drop()
        self.diarizer = self._new_diarizer()
        self._custom.forget()

    def _report_bad_audio(self, hop: Hop) -> None:
        if hop.had_bad_samples:
            self.report(
                "bad-samples", "samples that are not finite, or far outside -1..1, are heard as silence", once=True
            )
        if finding := hop.wrong_encoding:
            advice = "Check the sender's encoding; Asterisk's Dial needs c(slin)"
            self.report(
                "wrong-encoding", f"this 16-bit PCM seems to be {finding}, and is not heard. {advice}", once=True
            )

    def _update(self, samples: Floats, speech: float) -> None:
        speaker = self.diarizer.result
        certainty = speaker.probs[speaker.top] if speaker else 1
        self._emit(
            Update(
                speech=round(speech, 3),
                speech_seconds=self._speech.spoken / HOPS_PER_SECOND,
                level=round(10 * math.log10(mean_power(samples)), 1),
                results=self.slow_path.complete(self.diarizer.talking, certainty)
                | {"speaker": speaker}
                | self._custom.results,
                mixed=self.slow_path.tracker.mixed,
            )
        )

    def _end_if_drained(self) -> None:
        if self.is_closing and self.input.is_empty and not self.backlog:
            self.end_phrase()
            self._leave(self._checkpoint(is_last=True, conclude=self._conclude))

    def abort(self) -> None:
        self.is_closing = True
        cause = Status(code="stream-failed", message="a bug in Earmark has ended this stream; the log has the details")
        route = self.settings.decision.default_route
        for event in last_events(cause, self._outbox.latest, is_decided=self.is_decided, route=route):
            self._emit(event)

    def _pass_time(self, **clocks: Any) -> None:
        self._leave(replace(self._checkpoint(), caller=self._caller.state._replace(**clocks)))

    def _leave(self, checkpoint: Checkpoint) -> None:
        if not self.has_ended:
            with self.contained():
                self.on_checkpoint(checkpoint)

    def _checkpoint(self, **news: Any) -> Checkpoint:
        voices = self.diarizer
        known: dict[str, Any] = {"turn": voices.turn, "talking": voices.talking, "speaker": voices.result}
        return Checkpoint(self._speech.snapshot(), self._caller.state, custom=self._custom.results, **known, **news)

    def _conclude(self) -> Ending:
        return Ending(self.diarizer.conclude(), self._speech.stretches, self._custom.conclude())
