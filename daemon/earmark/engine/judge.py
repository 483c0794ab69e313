"""A stream's slow path: language looks, and the decisions, turns and ending that depend on them.

The fast path leaves checkpoints, and the judge takes them strictly in order, pausing for each look that it
wants. So what it concludes depends on the audio alone, and not on how long the looks take.
"""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from earmark.engine.decider import Decider, Verdict
from earmark.engine.portrait import Portrait
from earmark.engine.speech import RecentSpeech
from earmark.engine.timeline import Timeline
from earmark.events import Decision, End, Event, Reason, Result, Results, Turn
from earmark.language.candidates import Candidates
from earmark.language.tracker import LanguageChange, LanguageTracker, Window
from earmark.language.whisper import Excerpt, Scores
from earmark.settings import Settings
from earmark.units import HOPS_PER_SECOND
from earmark.voice.tracker import SpeakerChange

_MOST_CHECKPOINTS = 12
_NOTABLE_SPEECH_HOPS = 3


class Cause(Enum):
    SPEECH = auto()
    PAUSE = auto()
    TURN = auto()
    FORGET = auto()
    DEADLINE = auto()
    END = auto()


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """What the fast path knew at one moment."""

    cause: Cause
    speech: RecentSpeech
    speaker: str
    results: Results
    has_audio: bool
    change: SpeakerChange | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    """At the end: what each `unknown-N` is called by then."""
    custom: Results = field(default_factory=dict)
    """From the user's own models."""


class Judge:
    def __init__(self, candidates: Candidates, settings: Settings, emit: Callable[[Event], None]) -> None:
        self.tracker = LanguageTracker(candidates, settings.language.refresh_seconds)
        self.decider = Decider(settings.decision)
        self._portrait = Portrait()
        self._timeline = Timeline()
        self._emit = emit
        self._forgotten = 0
        self._checkpoints: deque[Checkpoint] = deque()
        self._work = self._judge_checkpoints()
        self.wanted: Excerpt | None = next(self._work)
        """The look that it is waiting for."""

    def add(self, checkpoint: Checkpoint) -> None:
        self._checkpoints.append(checkpoint)
        if self.wanted is None:
            self.resume(None)

    def resume(self, scores: Scores | None) -> None:
        """Go on with the wanted look's scores, or with None if there will be none."""
        self.wanted = self._work.send(scores)

    def release(self) -> None:
        self._work.close()

    def complete(self, heard: Results) -> Results:
        """The fast path's results, with what the finished looks add."""
        is_outdated = any(checkpoint.cause in (Cause.TURN, Cause.FORGET) for checkpoint in self._checkpoints)
        return {"language": self.tracker.result} | (heard if is_outdated else self._portrait.refine(heard))

    def shed_backlog(self) -> int:
        """When looks cannot keep up, drop the routine checkpoints but the latest. Returns how many went."""
        count = len(self._checkpoints)
        if count > _MOST_CHECKPOINTS:
            *older, latest = self._checkpoints
            self._checkpoints = deque([*(c for c in older if c.cause not in (Cause.SPEECH, Cause.PAUSE)), latest])
        return count - len(self._checkpoints)

    def _judge_checkpoints(self) -> Generator[Excerpt | None, Scores | None, None]:
        while True:
            while not self._checkpoints:
                yield None
            checkpoint = self._checkpoints.popleft()
            speech, now = checkpoint.speech, checkpoint.speech.spoken
            self._timeline.notice(speech)
            if change := checkpoint.change:
                self._turn(checkpoint, self.tracker.restart(change.position, keep_expecting=True), change.finished)
                self._portrait.restart(change.position)
            elif checkpoint.cause is Cause.FORGET:
                self._turn(checkpoint, self.tracker.restart(now, keep_expecting=False), checkpoint.speaker)
                self._portrait.restart(now)
                self.decider.forget()
                self._forgotten = now

            awaited = self.decider.awaits(self.tracker.language)
            window = self.tracker.next_look(now, urgent=self._is_urgent(checkpoint.cause), awaited=awaited)
            if window and speech.is_clear_since(window.start):
                yield from self._look(checkpoint, window)

            if checkpoint.cause is Cause.DEADLINE:
                self._force(checkpoint, "deadline")
            elif checkpoint.cause is Cause.END:
                self._force(checkpoint, "ended")
                self._end(checkpoint)

    def _look(self, checkpoint: Checkpoint, window: Window) -> Generator[Excerpt, Scores | None, None]:
        start, now = window.start, checkpoint.speech.spoken
        if scores := (yield Excerpt(checkpoint.speech.samples_since(start), window.is_glance)):
            if scores.traits:
                self._portrait.saw(scores.traits, start, now)
            if change := self.tracker.saw(start, now, scores.languages):
                self._turn(checkpoint, change, checkpoint.speaker)
            answer = self.tracker.result
            self._announce(checkpoint, self.decider.consider(answer, self.tracker.heard_seconds), answer)

    def _is_urgent(self, cause: Cause) -> bool:
        """Whether even a little new speech deserves a look."""
        if cause in (Cause.PAUSE, Cause.DEADLINE):
            return not self.decider.has_decided or self.tracker.result is None
        return cause is not Cause.SPEECH

    def _turn(self, checkpoint: Checkpoint, change: LanguageChange, speaker: str) -> None:
        if segment := self._timeline.cut(checkpoint.speech, change.position, speaker, change.finished):
            self._emit(Turn(**segment.model_dump()))

    def _force(self, checkpoint: Checkpoint, reason: Reason) -> None:
        if checkpoint.speech.spoken - self._forgotten < _NOTABLE_SPEECH_HOPS:
            reason = "no-speech" if checkpoint.has_audio else "no-audio"
        answer = self.tracker.result
        is_clear = checkpoint.speech.is_clear_since(self._forgotten)
        self._announce(checkpoint, self.decider.force(answer if is_clear else None, reason), answer)

    def _announce(self, checkpoint: Checkpoint, verdict: Verdict | None, answer: Result | None) -> None:
        is_set_aside = any(later.cause is Cause.FORGET for later in self._checkpoints)
        if verdict and not is_set_aside:
            seconds = checkpoint.speech.spoken / HOPS_PER_SECOND
            results = {"language": answer} | self._traits(checkpoint)
            self._emit(Decision(**verdict._asdict(), mixed=self.tracker.mixed, speech_seconds=seconds, results=results))

    def _traits(self, checkpoint: Checkpoint) -> Results:
        if checkpoint.cause is Cause.END:
            return self._portrait.overall(checkpoint.results, checkpoint.speech.spoken) | checkpoint.custom
        return self._portrait.refine(checkpoint.results) | checkpoint.custom

    def _end(self, checkpoint: Checkpoint) -> None:
        speech = checkpoint.speech
        if speech.spoken >= _NOTABLE_SPEECH_HOPS:
            self._timeline.cut(speech, speech.spoken, checkpoint.speaker, self.tracker.language)
        self._emit(
            End(
                speech_seconds=speech.spoken / HOPS_PER_SECOND,
                results={"language": self.tracker.overall(speech.spoken)} | self._traits(checkpoint),
                segments=self._timeline.named_segments(checkpoint.names),
                languages=self._timeline.language_shares(),
                mixed=self._timeline.is_mixed,
            )
        )
