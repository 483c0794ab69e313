"""What to do next about a call: score a window, listen to the words, decide, or wait.

The first decision is a sequential probability ratio test for several hypotheses (Baum and Veeravalli 1994): it comes
when one posterior passes a threshold, unless a timeout cuts the test short.
"""

import math
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from earmark.common.units import HOPS_PER_SECOND
from earmark.events import OTHER, Reason
from earmark.language.candidates import are_close
from earmark.policy.caller import CallerState
from earmark.policy.foreground import SYLLABLE_HOPS, WORD_HOPS
from earmark.policy.listener import Listener, Listening
from earmark.policy.observation import Observation
from earmark.policy.party import Party
from earmark.policy.posterior import SURE
from earmark.policy.schedule import LONGEST_CHECK_HOPS, LONGEST_HOPS, NEARLY, USUAL_HOPS, Tier, Window
from earmark.routing.settings import DecisionSettings

_LEAST_HOPS = NEARLY * USUAL_HOPS
"""Two accented words can mislead, however sure the models are."""
_SUDDEN_CHANGE = 0.99
"""Both models now and then agree on a wrong language for 2 s, and a long call has many such windows."""
_QUIET_PAUSE = 1.75
"""Times `pause_seconds`. Callers answer a prompt within 2.5 s, and the last second of its echo may be too faint."""


class State(Enum):
    WAITING = auto()
    """Nobody has spoken."""
    LISTENING = auto()
    PAUSED = auto()
    """The caller has been silent for `pause_seconds`."""
    UNSURE = auto()
    """A decision has named no language, or only a remembered one, and another may follow."""
    DECIDED = auto()
    CHOSEN = auto()
    """By the caller's request, phrase or key. That stands, whatever language they go on in."""


class Choice(NamedTuple):
    language: str | None
    confidence: float
    reason: Reason
    asked: str | None = None
    """The language that the caller named, on this call or an earlier one. It need not be a candidate."""


Action: TypeAlias = Window | Listening | Choice


class Policy:
    """Ask it for the `next_action` until there is none. A window's scores go to `caller`, and words to `listener`."""

    def __init__(
        self,
        settings: DecisionSettings,
        caller: Party,
        listener: Listener,
        *,
        has_second: bool,
        asks_again: bool = False,
    ) -> None:
        """If somebody `asks_again`, it gives up at a pause, and names `other` only when it is confident."""
        self._asks_again = asks_again
        self.settings, self.caller, self.listener, self._has_second = settings, caller, listener, has_second
        self._thresholds = caller.card.thresholds
        self.state = State.WAITING
        self.choice: Choice | None = None

    @property
    def language(self) -> str | None:
        return self.choice and self.choice.language

    def next_action(self, now: Observation) -> Action | None:
        stop = None
        if not self.choice:
            self.state = self._undecided_state(now.caller)
            stop = "ended" if now.is_last else self._timeout(now.caller)
        # Faint speech may be an echo, so until it has lasted, only a timeout decides on it.
        is_held = not (stop or _has_passed(now.caller, now.caller.began, self.settings.undecided_seconds, least=0))
        window = self._window(now, stop, is_held=is_held) or self._second_opinion(now, stop, is_held=is_held)
        if window or is_held:
            return window
        return self._listening(now, stop) or self._decide(now, stop)

    def best_so_far(self, now: Observation, reason: Reason) -> Choice:
        """When a timeout, a key or a phrase cuts the test short."""
        if self.choice and self.choice.language:
            return self.choice._replace(reason=reason)
        is_known = self._reaches(self.settings.deadline_confidence) and now.has_said_enough
        return self._likeliest(reason) if is_known else Choice(None, 0, reason)

    def adopt(self, choice: Choice) -> Choice:
        is_callers = choice.reason in ("asked", "said", "digits", "menu")
        self.choice = choice
        is_heard = choice.language and choice.reason != "remembered"
        self.state = State.CHOSEN if is_callers else State.DECIDED if is_heard else State.UNSURE
        return choice

    def _undecided_state(self, caller: CallerState) -> State:
        if not caller.has_spoken:
            return State.WAITING
        is_paused = _has_passed(caller, caller.ended, self.settings.pause_seconds, most=_QUIET_PAUSE)
        return State.PAUSED if is_paused else State.LISTENING

    def _timeout(self, caller: CallerState) -> Reason | None:
        if self.state is State.WAITING:
            is_late = caller.now >= max(caller.busy_until, caller.idle_since + _hops(self.settings.no_speech_seconds))
        else:
            is_late = _has_passed(caller, caller.began - 1, self.settings.undecided_seconds)
        if is_late or caller.age >= _hops(self.settings.deadline_seconds):
            return "deadline"
        return "pause" if self.state is State.PAUSED else None

    def _window(self, now: Observation, stop: Reason | None, *, is_held: bool) -> Window | None:
        schedule, speech = self.caller.schedule, now.caller.positions
        if not self.choice and self._is_confident:  # If the decision has had to wait, it covers what was said since.
            is_stale = not is_held and schedule.unheard(speech) >= WORD_HOPS
            return schedule.last_window(speech, is_awaited=True) if is_stale else None
        if self.caller.is_settled and (
            self.state is State.CHOSEN or (self.state is State.DECIDED and not self._suspects_a_change)
        ):
            schedule.settle()
        if (stop or now.is_last) and (last := schedule.last_window(speech, is_awaited=bool(stop))):
            return last
        return schedule.next_window(speech, now.speech.phrase, is_break=now.is_break)

    def _second_opinion(self, now: Observation, stop: Reason | None, *, is_held: bool) -> Window | None:
        window = self.caller.schedule.latest
        if not (self._has_second and window and window is self.caller.heard.window and window.tier is not Tier.SECOND):
            return None
        if not self.choice:
            least = 0 if stop else LONGEST_HOPS if is_held else _LEAST_HOPS
            is_wanted = not self._is_confident and self._hops_heard >= least
        elif self.state is State.CHOSEN:
            is_wanted = False
        else:
            is_full = window.tier is Tier.FIRST and self._hops_heard >= _LEAST_HOPS
            is_doubted = is_full and self.caller.heard.probability(self.language or OTHER) < 1 / 2
            is_wanted = is_doubted or (self._suspects_a_change and self._has_heard_enough)
        return self.caller.schedule.again() if is_wanted and now.has_said_enough else None

    def _listening(self, now: Observation, stop: Reason | None) -> Listening | None:
        if self.choice and self.choice.reason in ("said", "digits", "menu"):
            return None
        is_decided, language = self.state in (State.DECIDED, State.CHOSEN), self.caller.heard.language or self.language
        is_deciding = not is_decided and bool(stop or self._is_confident)
        return self.listener.due(now, language, is_deciding=is_deciding, is_decided=is_decided)

    def _decide(self, now: Observation, stop: Reason | None) -> Choice | None:
        if self.state is State.CHOSEN:
            return None
        if self.state is State.DECIDED:
            may_grow = self._hops_heard < self._thresholds.recheck_hops and not now.is_break
            is_sure = self._reaches(_SUDDEN_CHANGE if may_grow else self._thresholds.change_confidence)
            is_changed = self._suspects_a_change and is_sure and self._has_heard_enough
            return self.adopt(self._likeliest("changed")) if is_changed else None
        if self._is_confident and not self.listener.awaits_more(self.caller.heard.language) and now.has_said_enough:
            return self.adopt(self._likeliest("confident"))
        if not stop:
            return None
        if len(now.caller.positions) < SYLLABLE_HOPS:
            stop = "no-speech" if now.speech.has_audio else "no-audio"
        if not (choice := self.best_so_far(now, stop)).language:
            choice = self._remembered(now) or choice
        if self._asks_again and choice.language == OTHER and not (choice.asked or now.is_last):
            choice = Choice(None, 0, stop)
        may_say_more = stop == "pause" and not (choice.language or self._asks_again)
        return None if may_say_more else self.adopt(choice)

    def _remembered(self, now: Observation) -> Choice | None:
        """Unless what the caller has said all but rules it out."""
        candidates = self.caller.candidates
        if not (language := candidates.remembered) or language in self.listener.intent.refused:
            return None
        label = candidates.label_of(language)
        belief = self.caller.heard.belief if now.has_said_enough else candidates.prior
        if (probability := round(float(belief[candidates.labels.index(label)]), 4)) < 1 - SURE:
            return None
        return Choice(label, probability, "remembered", language if label == OTHER else None)

    def _likeliest(self, reason: Reason) -> Choice:
        return Choice(self.caller.heard.language, self.caller.heard.confidence, reason)

    def _reaches(self, confidence: float) -> bool:
        """Nobody is routed to a language in which they have said that they do not speak it."""
        heard, refused = self.caller.heard, () if self.language else self.listener.intent.refused
        return heard.language is not None and heard.confidence >= confidence and heard.language not in refused

    @property
    def _is_confident(self) -> bool:
        return self._reaches(self.settings.confidence) and self._has_heard_enough

    @property
    def _has_heard_enough(self) -> bool:
        for_other = min(self._thresholds.other_hops, LONGEST_CHECK_HOPS if self.choice else LONGEST_HOPS)
        return self._hops_heard >= (for_other if self.caller.heard.language == OTHER else _LEAST_HOPS)

    @property
    def _hops_heard(self) -> int:
        return len(window.positions) if (window := self.caller.heard.window) else 0

    @property
    def _suspects_a_change(self) -> bool:
        is_same = are_close(self.caller.heard.language or "", self.language or "")
        return not is_same and self._reaches(self._thresholds.suspicion)


def _has_passed(caller: CallerState, since: int, seconds: float, least: float = 1, most: float = math.inf) -> bool:
    """A faint caller waits longer, in case a louder voice follows."""
    return caller.now - since >= _hops(seconds * max(least, min(caller.faintness, most)))


def _hops(seconds: float) -> float:
    return round(seconds * HOPS_PER_SECOND, 6)
