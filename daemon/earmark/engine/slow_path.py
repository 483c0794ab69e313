"""A stream's slow path: it carries out what the policy asks for, and gives the decisions, turns and ending.

It takes the fast path's checkpoints strictly in order, with a pause for each job of a model. So the outcome depends on
the audio alone, and not on how long the models take.
"""

from collections import deque
from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from earmark.common.units import HOPS_PER_SECOND
from earmark.engine.settings import EngineSettings
from earmark.engine.timeline import Ending, Timeline, is_mixed
from earmark.engine.transcripts import Transcripts
from earmark.events import (
    BUILT_IN_RESULTS,
    OTHER,
    UNSURE,
    Decision,
    End,
    Event,
    Guess,
    Reason,
    Result,
    Results,
    Status,
    Turn,
)
from earmark.language.candidates import Candidates, supported_languages
from earmark.language.model import Excerpt, Scores
from earmark.policy.card import PolicyCard
from earmark.policy.foreground import SYLLABLE_HOPS, WORD_HOPS
from earmark.policy.listener import Listener, Listening
from earmark.policy.observation import Observation
from earmark.policy.party import Party
from earmark.policy.policy import Choice, Policy
from earmark.policy.schedule import LONGEST_HOPS, NEARLY, USUAL_HOPS, Tier, Window
from earmark.policy.tracker import LanguageChange, LanguageTracker
from earmark.routing.rules import routed
from earmark.speakers.diarization.tracker import Speaker, SpeakerChange
from earmark.traits.fusion import TraitFusion, mixture
from earmark.words.listening import Utterance
from earmark.words.mixing import HOST_LANGUAGES, Opening
from earmark.words.requests import Intent
from earmark.words.transcription import PendingPhrase

JobInput: TypeAlias = Excerpt | Utterance | Opening | Callable[[], Ending]
_Jobs: TypeAlias = Generator[Excerpt | Utterance | Opening, Any, None]
"""It is sent an excerpt's `Scores` and the others' `Intent`, or None."""

_MOST_CHOICES = 3


@dataclass(frozen=True, slots=True)
class Checkpoint(Observation):
    """What the fast path knew after one hop."""

    turn: Speaker = field(default_factory=Speaker)
    talking: Speaker = field(default_factory=Speaker)
    speaker: Result | None = None
    custom: Results = field(default_factory=dict)
    """From the user's own models."""
    change: SpeakerChange | None = None
    is_new_caller: bool = False
    """What was heard before was somebody else."""
    is_false_start: bool = False
    """The little that was heard was no speech, and positions begin again."""
    conclude: Callable[[], Ending] | None = None
    """At the end. It is slow, and gives the `ending`."""
    ending: Ending | None = None


class SlowPath:
    def __init__(
        self,
        candidates: Candidates,
        card: PolicyCard,
        settings: EngineSettings,
        emit: Callable[[Event], None],
        transcripts: Transcripts | None = None,
        *,
        results: Collection[str] = BUILT_IN_RESULTS,
        is_caller: bool = True,
        has_second: bool = False,
        is_recording: bool = False,
        asks_again: bool = False,
    ) -> None:
        """If an attendant `asks_again`, a decision without a language waits until the stream ends."""
        self._asks_again, self._awaits_opening = asks_again, is_recording
        self._opening: Opening | None = None
        self._withheld: Reason | None = None
        self._candidates, self._card, self.settings, self._transcripts = candidates, card, settings, transcripts
        self._results, self._with_traits = results, "gender" in results or "age" in results
        self._emit, self._is_caller, self._has_second = emit, is_caller, has_second
        self._has_scored = self._is_muted = False
        self._callers_traits: Results = {}
        self.policy = self._new_policy()
        self._begin()
        self._checkpoints: deque[Checkpoint | PendingPhrase] = deque()
        self._work = self._process()
        self.wanted: JobInput | None = next(self._work)
        """The speech that it is waiting to hear about, or the work that ends it."""

    def add(self, checkpoint: Checkpoint | PendingPhrase) -> None:
        """A phrase to be transcribed waits its turn, so that it gets its speaker's language."""
        self._checkpoints.append(checkpoint)
        if self.wanted is None:
            self.resume(None)

    def resume(self, outcome: Scores | Intent | Ending | None) -> None:
        """Go on with what was wanted, or with None if that will not come."""
        self.wanted = self._work.send(outcome)

    def release(self) -> None:
        self._work.close()
        self._checkpoints.clear()
        self.wanted = None

    def press(self, now: Checkpoint, key: str) -> None:
        """At once, with what is known so far, whatever job is under way."""
        self._trigger(now, "digits", {key})

    def choose(self, now: Checkpoint, language: str) -> None:
        """By a key of the menu, and likewise at once."""
        choice = Choice(self._candidates.label_of(language), 1, "menu", None if language == OTHER else language)
        decision = self._decision(now, self.policy.adopt(choice))
        self._announce(decision if choice.asked else decision.model_copy(update={"guess": None}))

    def forget(self, now: Checkpoint) -> None:
        """Decide afresh. What has not been scored by now stays so."""
        self._is_muted = True
        while self.wanted:
            self.resume(None)
        self._is_muted = False
        self._restart(now, now.speech.spoken, is_afresh=True)
        self.policy = self._new_policy(now.speech.spoken)

    def shed_backlog(self) -> int:
        """When the models cannot keep up, give up the jobs that no first decision needs. Returns how many went."""
        count = 0
        while len(self._checkpoints) > LONGEST_HOPS and self._is_dispensable(self.wanted):
            self.resume(None)
            count += 1
        return count

    def complete(self, talking: Speaker, certainty: float = 1) -> Results:
        """The language, gender and age of a voice, as far as the scored windows tell them."""
        language = self.tracker.result
        is_other = self._speaker.clusters and not talking.is_same(self._speaker)
        if talking.clusters and (is_other or self.tracker.is_presumed):
            language = self.tracker.result_for(talking.clusters, certainty)
        return {"language": language} | self._refined(talking)

    def _is_dispensable(self, job: JobInput | None) -> bool:
        is_preview = isinstance(job, Excerpt) and job.is_coarse
        return is_preview or (isinstance(job, Excerpt | Utterance) and self.policy.choice is not None)

    def _new_policy(self, start: int = 0) -> Policy:
        return Policy(
            self.settings.decision,
            self._new_party(start),
            self._new_listener(),
            has_second=self._has_second,
            asks_again=self._asks_again,
        )

    def _begin_caller(self, start: int) -> None:
        """Nothing that was heard before says anything about this one. A decision that was given still stands."""
        self.policy.caller, self.policy.listener = self._new_party(start), self._new_listener()
        self._callers_traits = {}

    def _new_listener(self) -> Listener:
        return Listener(self.settings, is_caller=self._is_caller, wants_language="language" in self._results)

    def _new_party(self, start: int) -> Party:
        return Party(self._candidates, self._card, self.settings.language.refresh_seconds, start)

    def _begin(self) -> None:
        self.tracker = LanguageTracker(self._candidates)
        self._background, self._is_tracked = self._new_party(0), True
        self._begin_caller(0)
        self._fusion, self._timeline, self._phrase = TraitFusion(), Timeline(), 0
        self._speaker = Speaker()
        """Whose turn the windows are of."""

    def _process(self) -> Generator[JobInput | None, Any, None]:
        while True:
            while not self._checkpoints:
                yield None
            if isinstance(now := self._checkpoints.popleft(), PendingPhrase):
                assert self._transcripts
                self._transcripts.add(now._replace(expected=self.tracker.result))
                continue
            if now.conclude:
                ending = yield now.conclude
                now = replace(now, ending=ending, custom=ending.custom)
            self._follow_speaker(now)
            yield from self._follow_caller(now)
            yield from self._follow_background(now)
            if self._awaits_opening and (now.speech.spoken >= LONGEST_HOPS or now.ending):
                self._keep_opening(now)
            if now.ending:
                if self._opening and self._may_borrow(now) and (intent := (yield self._opening)):
                    self.tracker.has_borrowed = intent.is_mixed
                self._end(now, now.ending)

    def _follow_speaker(self, now: Checkpoint) -> None:
        if now.is_false_start:
            self._begin()
        self._timeline.notice(now.speech)
        is_afresh = now.is_new_caller and not self.policy.language
        if now.change or is_afresh:
            position = now.change.position if now.change else min(now.caller.positions, default=now.speech.spoken)
            self._restart(now, position, is_afresh=is_afresh)
        elif now.speech.phrase != self._phrase:
            self.tracker.note_phrase()
        self._speaker, self._phrase = now.turn, now.speech.phrase

    def _restart(self, now: Checkpoint, position: int, *, is_afresh: bool) -> None:
        """Another voice's turn begins there. `is_afresh` if nothing that was heard before says anything about it."""
        before, tracker = now.change.finished if now.change else now.turn, self.tracker
        if is_afresh:
            tracker.forget_voices()
        finished = tracker.restart(position, () if is_afresh else before.clusters, now.turn.clusters)
        if is_afresh:
            self._begin_caller(finished.position)
        else:
            self.policy.caller.begin_turn(finished.position, tracker.expected, is_known=tracker.language is not None)
        if now.change or finished.finished or not now.is_new_caller:  # A soft first word needs no turn of its own.
            self._turn(now, finished, before._replace(traits=self._refined(before, has_turn=True)))
        self._fusion.restart(finished.position, before.clusters if now.change else ())

    def _follow_caller(self, now: Checkpoint) -> _Jobs:
        while action := self.policy.next_action(now):
            if isinstance(action, Window):
                yield from self._score(now, action, self.policy.caller)
                self._callers_traits = self._refined(now.talking) | {"speaker": now.speaker}
                continue
            self._track(now, self.policy.caller)
            if isinstance(action, Listening):
                yield from self._listen(now, action)
            elif self._asks_again and not (action.language or now.is_last):
                self._withheld = action.reason
                self._emit(Status(code=UNSURE, message="the language is not clear yet, so the attendant goes on"))
            else:
                self._announce(self._decision(now, action))
        self._track(now, self.policy.caller)

    def _follow_background(self, now: Checkpoint) -> _Jobs:
        """A fainter voice that goes on gets windows of its own, for the segments and not for decisions."""
        start, spoken = max(now.caller.end, self.policy.caller.start), now.speech.spoken
        if spoken - now.caller.end < NEARLY * USUAL_HOPS:
            return
        if self._background.start != start:
            self._background = self._new_party(start)
        if (party := self._background).is_settled:
            party.schedule.settle()
        if window := party.schedule.next_window(range(start, spoken), now.speech.phrase, is_break=now.is_last):
            yield from self._score(now, window, party)
            self._track(now, party)

    def _score(self, now: Checkpoint, window: Window, party: Party) -> _Jobs:
        if "language" not in self._results or not now.speech.is_clear_at(window.positions):
            return
        samples = now.speech.samples_at(window.positions)
        excerpt = Excerpt(samples, window.tier is Tier.COARSE, window.tier is Tier.SECOND, self._with_traits)
        if not (scores := (yield excerpt)):
            return
        if not self._has_scored and (unsupported := self._candidates.beyond(supported_languages(scores.languages))):
            self._emit(Status(code="unknown-candidate", message=f"the language model lacks {', '.join(unsupported)}"))
        self._has_scored, self.tracker.hmm = True, scores.hmm
        if scores.traits:
            self._fusion.update(scores.traits, window.start, window.end)
        party.observe(window, scores)
        self._is_tracked = False

    def _track(self, now: Checkpoint, party: Party) -> None:
        """Once all models have had their say on a window."""
        if self._is_tracked:
            return
        self._is_tracked = True
        if change := self.tracker.update(
            party.heard, now.speech.phrase_starts(), is_callers=party is self.policy.caller
        ):
            self._turn(now, change, now.turn._replace(traits=self._refined(now.turn)))

    def _listen(self, now: Checkpoint, listening: Listening) -> _Jobs:
        positions, is_finished, asking, phrases, may_mix, earlier = listening
        utterance = Utterance(
            now.speech.samples_at(positions), self._candidates.languages, phrases, is_finished, may_mix, asking
        )
        intent = (yield utterance) or Intent()
        if intent.language and earlier:
            intent = (yield utterance._replace(samples=now.speech.samples_at([*earlier, *positions]))) or Intent()
        self.policy.listener.intent = intent
        if intent.is_mixed:
            self.tracker.note_borrowing(now.caller.end)
        if not self._trigger(now, "said", intent.phrases, intent.language) and intent.language:
            before, choice = self.policy.choice, self._asked(intent.language, "asked")
            self.policy.adopt(choice)
            is_known = before and before.reason != "remembered" and (before.language, before.asked or before.language)
            if is_known != (choice.language, choice.asked):
                self._announce(self._decision(now, choice))

    def _keep_opening(self, now: Checkpoint) -> None:
        """A recording's, in which Whisper-small looks for borrowed words at the end, whatever was decided."""
        self._awaits_opening, positions = False, range(now.speech.spoken)
        if len(positions) >= WORD_HOPS and self._may_borrow(now) and now.speech.is_clear_at(positions):
            self._opening = Opening(now.speech.samples_at(positions))

    def _may_borrow(self, now: Checkpoint) -> bool:
        language = self.tracker.overall(now.speech.spoken) if now.ending else self.tracker.result
        return language is not None and language.top in HOST_LANGUAGES

    def _asked(self, language: str, reason: Reason) -> Choice:
        return Choice(language if language in self._candidates.labels else OTHER, 1, reason, language)

    def _trigger(self, now: Checkpoint, reason: Reason, triggers: Collection[str], asked: str | None = None) -> bool:
        """Decide at once if a rule names one of these phrases or keys. Returns whether the call is routed so."""
        if self.policy.choice and self.policy.choice.reason in ("digits", "menu"):  # Further keys may be a PIN.
            return True
        if not triggers:
            return False
        choice = self._asked(asked, reason) if asked else self.policy.best_so_far(now, reason)
        if (decision := self._decision(now, choice, triggers)).rule:
            self.policy.adopt(choice)
            self._announce(decision)
        return decision.rule is not None

    def _announce(self, decision: Decision) -> None:
        self._withheld = None
        if not self._is_muted:
            self._emit(decision)

    def _decision(self, now: Checkpoint, choice: Choice, triggers: Collection[str] = ()) -> Decision:
        heard = self.policy.caller.heard
        traits = self._traits(now) | ({} if now.caller.end == now.speech.spoken else self._callers_traits)
        is_open = choice.language in (None, OTHER) and heard.result and not self._candidates.is_open
        refused = self.policy.listener.intent.refused
        choices = [code for code in self._candidates.likeliest(heard.belief) if code not in refused] if is_open else []
        decision = Decision(
            language=choice.language,
            confidence=choice.confidence,
            reason=choice.reason,
            guess=Guess(language=choice.asked, probability=choice.confidence) if choice.asked else heard.guess,
            choices=choices[:_MOST_CHOICES],
            mixed=self.tracker.mixed,
            speech_seconds=now.speech.spoken / HOPS_PER_SECOND,
            results={"language": heard.result} | traits,
        )
        return routed(decision, self.settings, triggers)

    def _turn(self, now: Checkpoint, change: LanguageChange, speaker: Speaker) -> None:
        if segment := self._timeline.cut(now.speech, change.position, speaker, change.finished):
            self._emit(Turn(**segment.model_dump()))

    def _refined(self, speaker: Speaker, *, has_turn: bool = False) -> Results:
        has_turn = has_turn or speaker.is_same(self._speaker)
        traits = self._fusion.refine(speaker.traits, speaker.clusters, has_turn=has_turn)
        return traits if "age" in self._results else traits | {"age": None}

    def _traits(self, now: Checkpoint) -> Results:
        if not now.ending:
            return self._refined(now.talking) | {"speaker": now.speaker} | now.custom
        whole = now.ending.diarization
        overall = mixture([(share, self._refined(speaker)) for share, speaker in whole.shares])
        return overall | {"speaker": whole.result} | now.custom

    def _end(self, now: Checkpoint, ending: Ending) -> None:
        if self._withheld:
            reason = "deadline" if now.caller.has_spoken else self._withheld
            self._announce(self._decision(now, self.policy.best_so_far(now, reason)))
        speech, runs = now.speech, ending.diarization.runs
        if speech.spoken >= SYLLABLE_HOPS:
            self._timeline.cut(speech, speech.spoken, now.turn, self.tracker.language)
        speakers = {speaker.clusters: speaker for _, speaker in runs}
        refined = {key: speaker._replace(traits=self._refined(speaker)) for key, speaker in speakers.items()}
        segments, shares = self._timeline.conclude([(at, refined[one.clusters]) for at, one in runs], ending.stretches)
        (self._transcripts.finish if self._transcripts else self._emit)(
            End(
                speech_seconds=speech.spoken / HOPS_PER_SECOND,
                results={"language": self.tracker.overall(speech.spoken)} | self._traits(now),
                segments=segments,
                languages=shares,
                mixed=is_mixed(shares) or self.tracker.has_borrowed,
            )
        )
