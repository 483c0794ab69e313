"""A stream's slow path: the language model's windows, and the decisions, turns and ending that depend on them.

The fast path leaves checkpoints, which are taken strictly in order, with a pause for each window that is to be
scored. So the outcome depends on the audio alone, and not on how long the model takes.
"""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TypeAlias

from earmark.common.units import HOPS_PER_SECOND
from earmark.engine.decision import Choice, Hypothesis, SequentialTest
from earmark.engine.endpointing import NOTABLE_SPEECH_HOPS
from earmark.engine.settings import EngineSettings
from earmark.engine.timeline import Ending, Timeline, is_mixed
from earmark.events import Decision, End, Event, Reason, Result, Results, Status, Turn
from earmark.language.candidates import Candidates, supported_languages
from earmark.language.model import Excerpt, Scores
from earmark.language.schedule import LONGEST, Schedule, Window
from earmark.language.tracker import LEAST_SPEECH_HOPS, LanguageChange, LanguageTracker
from earmark.speakers.diarization.tracker import Speaker, SpeakerChange
from earmark.traits.fusion import TraitFusion, mixture
from earmark.vad.speech_buffer import RecentSpeech

_MOST_CHECKPOINTS = 12
"""The 6 s of the longest window. Older ones would score speech that the latest does not need."""
_MANY_WORDS_HOPS = 25
"""So much speech is more than a greeting, however broken up."""
_BACKGROUND_HOPS = 15
"""A fainter voice that talks this long gets windows of its own, for the segments and not for decisions."""

_Scoring: TypeAlias = Generator[Excerpt, Scores | None, None]


class Cause(Enum):
    SPEECH = auto()
    BREAK = auto()
    """The speech has just stopped."""
    TURN = auto()
    NEW_CALLER = auto()
    """What was heard before was somebody else."""
    FALSE_START = auto()
    """The little that was heard was no speech, and positions begin again."""
    FORGET = auto()
    PAUSE = auto()
    DEADLINE = auto()
    END = auto()


_STOPS: dict[Cause, Reason] = {Cause.PAUSE: "pause", Cause.DEADLINE: "deadline", Cause.END: "ended"}


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """What the fast path knew at one moment."""

    cause: Cause
    speech: RecentSpeech
    caller: Sequence[int]
    """The positions of the caller's latest speech."""
    may_decide_early: bool
    turn: Speaker
    talking: Speaker
    speaker: Result | None
    has_audio: bool
    change: SpeakerChange | None = None
    ending: Ending | None = None
    custom: Results = field(default_factory=dict)
    """From the user's own models."""

    @property
    def caller_end(self) -> int:
        return self.caller[-1] + 1 if self.caller else 0

    @property
    def has_said_enough(self) -> bool:
        """More than one word, or one that is repeated, as in "Hello? Hello?"."""
        return len(self.caller) >= _MANY_WORDS_HOPS or self.speech.longest_phrase(self.caller) >= LEAST_SPEECH_HOPS


class SlowPath:
    def __init__(self, candidates: Candidates, settings: EngineSettings, emit: Callable[[Event], None]) -> None:
        self._candidates, self._settings = candidates, settings.language
        self.sprt = SequentialTest(settings.decision)
        self._begin()
        self._emit = emit
        self._has_scored = False
        self._checkpoints: deque[Checkpoint] = deque()
        self._work = self._process()
        self.wanted: Excerpt | None = next(self._work)
        """The speech whose scores it is waiting for."""

    def add(self, checkpoint: Checkpoint) -> None:
        self._checkpoints.append(checkpoint)
        if self.wanted is None:
            self.resume(None)

    def resume(self, scores: Scores | None) -> None:
        """Go on with the wanted scores, or with None if there will be none."""
        self.wanted = self._work.send(scores)

    def release(self) -> None:
        self._work.close()

    def complete(self, talking: Speaker) -> Results:
        """The language, gender and age of a voice, as far as the scored windows tell them."""
        is_forgotten = any(checkpoint.cause is Cause.FORGET for checkpoint in self._checkpoints)
        known = None if talking.is_same(self._speaker) else self.tracker.result_for(talking.clusters)
        traits = self._refined(talking, has_turn=False if is_forgotten else None)
        return {"language": known or self.tracker.result} | traits

    def shed_backlog(self) -> int:
        """When the model cannot keep up, drop the routine checkpoints but the latest. Returns how many went."""
        count = len(self._checkpoints)
        if count > _MOST_CHECKPOINTS:
            *older, latest = self._checkpoints
            self._checkpoints = deque([*(c for c in older if c.cause not in (Cause.SPEECH, Cause.BREAK)), latest])
        return count - len(self._checkpoints)

    def _begin(self) -> None:
        self.tracker = LanguageTracker(self._candidates)
        self._schedule = Schedule(self._settings.refresh_seconds)
        self._hypothesis = Hypothesis()
        self._callers_traits: Results = {}
        self._fusion = TraitFusion()
        self._timeline = Timeline()
        self._speaker = Speaker()
        """Whose turn the windows are of."""

    def _process(self) -> Generator[Excerpt | None, Scores | None, None]:
        while True:
            while not self._checkpoints:
                yield None
            checkpoint = self._checkpoints.popleft()
            if checkpoint.cause is Cause.FALSE_START:
                self._begin()
            self._timeline.notice(checkpoint.speech)
            self._follow_speaker(checkpoint)
            self._speaker = checkpoint.turn
            yield from self._score_if_due(checkpoint)
            if reason := _STOPS.get(checkpoint.cause):
                yield from self._stop(checkpoint, reason)
            if checkpoint.ending:
                self._end(checkpoint, checkpoint.ending)

    def _follow_speaker(self, checkpoint: Checkpoint) -> None:
        cause, change, now = checkpoint.cause, checkpoint.change, checkpoint.speech.spoken
        is_afresh = cause is Cause.FORGET or (cause is Cause.NEW_CALLER and not self.sprt.language)
        if not (change or is_afresh):
            return
        position = change.position if change else min(checkpoint.caller, default=now)
        before = change.finished if change else checkpoint.turn
        voices = ((), ()) if is_afresh else (before.clusters, checkpoint.turn.clusters)
        finished = self.tracker.restart(position, *voices, keep_expecting=not is_afresh)
        self._schedule.restart(finished.position)
        if change or finished.finished or cause is Cause.FORGET:  # A soft first word needs no turn of its own.
            self._turn(checkpoint, finished, before._replace(traits=self._refined(before, has_turn=True)))
        self._fusion.restart(finished.position, before.clusters if change else ())
        if is_afresh:
            self._hypothesis, self._callers_traits = Hypothesis(), {}
        if cause is Cause.FORGET:
            self.sprt.forget()

    def _score_if_due(self, checkpoint: Checkpoint) -> _Scoring:
        now, caller_end = checkpoint.speech.spoken, checkpoint.caller_end
        if caller_end > self._schedule.start and now - caller_end < _BACKGROUND_HOPS:
            cause = Cause.BREAK if checkpoint.cause is Cause.SPEECH and caller_end < now else checkpoint.cause
            urgent = self._is_urgent(cause)
            if window := self._schedule.next_window(caller_end, urgent=urgent, is_decided=self.sprt.has_decided):
                yield from self._score(checkpoint, window, [p for p in checkpoint.caller if p >= window.start])
            if checkpoint.may_decide_early and checkpoint.has_said_enough:
                self._announce(checkpoint, self.sprt.consider(self._hypothesis))
        elif (window := self._schedule.next_window(now, urgent=False)) and now - caller_end >= _BACKGROUND_HOPS:
            window = window._replace(start=max(window.start, caller_end))
            yield from self._score(checkpoint, window, range(window.start, now))

    def _score(self, checkpoint: Checkpoint, window: Window, hops: Sequence[int], *, again: bool = False) -> _Scoring:
        speech, is_callers = checkpoint.speech, window.end == checkpoint.caller_end
        if not speech.is_clear_at(hops):
            return
        if not (scores := (yield Excerpt(speech.samples_at(hops), window.is_coarse, is_second_opinion=again))):
            return
        if not self._has_scored and (unsupported := self._candidates.beyond(supported_languages(scores.languages))):
            self._emit(Status(code="unknown-candidate", message=f"the language model lacks {', '.join(unsupported)}"))
        self._has_scored = True
        if scores.traits:
            self._fusion.update(scores.traits, window.start, window.end)
        if change := self.tracker.update(window, scores, speech.phrase_starts(), is_callers=is_callers):
            self._turn(checkpoint, change, checkpoint.turn._replace(traits=self._refined(checkpoint.turn)))
        if is_callers:
            turn_hops = sum(position >= self._schedule.start for position in checkpoint.caller)
            self._hypothesis = Hypothesis(self.tracker.result, self.tracker.guess, turn_hops)
            self._callers_traits = self._refined(checkpoint.talking) | {"speaker": checkpoint.speaker}
        is_awaited = is_callers and not self.sprt.is_settled(self._hypothesis)
        self._schedule.note(window, is_settled=self.tracker.is_sure and not is_awaited)

    def _is_urgent(self, cause: Cause) -> bool:
        """Whether even a little new speech is worth scoring."""
        if cause in (Cause.BREAK, Cause.PAUSE, Cause.DEADLINE):
            return not self.sprt.has_decided or self.tracker.result is None
        return cause is not Cause.SPEECH

    def _turn(self, checkpoint: Checkpoint, change: LanguageChange, speaker: Speaker) -> None:
        if segment := self._timeline.cut(checkpoint.speech, change.position, speaker, change.finished):
            self._emit(Turn(**segment.model_dump()))

    def _stop(self, checkpoint: Checkpoint, reason: Reason) -> _Scoring:
        if self.sprt.has_decided:
            return
        caller, end = checkpoint.caller, checkpoint.caller_end
        window = Window(max(self._schedule.start, end - LONGEST), end)
        hops = [position for position in caller if position >= window.start]
        is_enough = checkpoint.has_said_enough and checkpoint.speech.is_clear_at(caller)
        if self._settings.second_opinion and is_enough and not self.sprt.is_settled(self._hypothesis):
            yield from self._score(checkpoint, window, hops, again=True)
        if len(caller) < NOTABLE_SPEECH_HOPS:
            reason = "no-speech" if checkpoint.has_audio else "no-audio"
        self._announce(checkpoint, self.sprt.stop(self._hypothesis if is_enough else Hypothesis(), reason))

    def _announce(self, checkpoint: Checkpoint, choice: Choice | None) -> None:
        is_set_aside = any(later.cause is Cause.FORGET for later in self._checkpoints)
        if not choice or is_set_aside:
            return
        is_talking = checkpoint.caller_end == checkpoint.speech.spoken
        traits = self._traits(checkpoint) | ({} if is_talking else self._callers_traits)
        self._emit(
            Decision(
                **choice._asdict(),
                guess=self._hypothesis.guess,
                mixed=self.tracker.mixed,
                speech_seconds=checkpoint.speech.spoken / HOPS_PER_SECOND,
                results={"language": self._hypothesis.result} | traits,
            )
        )

    def _refined(self, speaker: Speaker, *, has_turn: bool | None = None) -> Results:
        has_turn = speaker.is_same(self._speaker) if has_turn is None else has_turn
        return self._fusion.refine(speaker.traits, speaker.clusters, has_turn=has_turn)

    def _traits(self, checkpoint: Checkpoint) -> Results:
        if not checkpoint.ending:
            return self._refined(checkpoint.talking) | {"speaker": checkpoint.speaker} | checkpoint.custom
        whole = checkpoint.ending.diarization
        overall = mixture([(share, self._refined(speaker)) for share, speaker in whole.shares])
        return overall | {"speaker": whole.result} | checkpoint.custom

    def _end(self, checkpoint: Checkpoint, ending: Ending) -> None:
        speech, runs = checkpoint.speech, ending.diarization.runs
        if speech.spoken >= NOTABLE_SPEECH_HOPS:
            self._timeline.cut(speech, speech.spoken, checkpoint.turn, self.tracker.language)
        speakers = {speaker.clusters: speaker for _, speaker in runs}
        refined = {key: speaker._replace(traits=self._refined(speaker)) for key, speaker in speakers.items()}
        segments, shares = self._timeline.conclude([(at, refined[one.clusters]) for at, one in runs], ending.stretches)
        self._emit(
            End(
                speech_seconds=speech.spoken / HOPS_PER_SECOND,
                results={"language": self.tracker.overall(speech.spoken)} | self._traits(checkpoint),
                segments=segments,
                languages=shares,
                mixed=is_mixed(shares),
            )
        )
