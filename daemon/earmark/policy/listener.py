"""When a caller's words are listened to: for a request, a rule's phrase, or English words in Urdu and Hindi."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from earmark.common.units import HOPS_PER_SECOND
from earmark.policy.foreground import SYLLABLE_HOPS, WORD_HOPS
from earmark.policy.observation import SENTENCE_HOPS, Observation
from earmark.policy.schedule import HANG_UP_HOPS, LONGEST_HOPS, USUAL_HOPS
from earmark.routing.settings import RoutingSettings
from earmark.words.listening import Asking
from earmark.words.mixing import HOST_LANGUAGES
from earmark.words.requests import Intent


class Listening(NamedTuple):
    """Of what speech, and for what."""

    positions: Sequence[int]
    is_finished: bool
    asking: Asking
    phrases: tuple[str, ...]
    may_mix: bool
    before: Sequence[int] = ()
    """The earlier part of a phrase that is heard from its middle. "…in German" may end "The manual is all"."""


class Listener:
    """It listens at each break and before a decision. The call's opening lasts until a break after that decision."""

    def __init__(self, settings: RoutingSettings, *, is_caller: bool = True, wants_language: bool = True) -> None:
        """What is played to a caller asks for nothing, whatever it says."""
        self._requests = is_caller and wants_language and settings.decision.requests
        self._phrases = tuple(settings.phrases * is_caller)
        self._deadline_hops = settings.decision.deadline_seconds * HOPS_PER_SECOND
        self._answer_hops = settings.decision.undecided_seconds * HOPS_PER_SECOND
        """What is said after so long a silence answers another question."""
        self._routes_on_mixing = any(route.mixed is not None for route in settings.routes)
        self._start, self._heard, self._was_finished = 0, 0, True
        self._is_opening = self._may_mix = is_caller
        self.intent = Intent()
        """From the latest listening."""

    def due(self, now: Observation, language: str | None, *, is_deciding: bool, is_decided: bool) -> Listening | None:
        """`language` is the likeliest. If the policy `is_deciding`, it is about to name it or to give up."""
        own, end, is_finished = now.caller.positions[-LONGEST_HOPS:], now.caller.end, now.is_break
        is_whole = is_finished or (len(own) == LONGEST_HOPS and end - self._heard >= LONGEST_HOPS // 2)
        if not (is_whole or is_deciding) or len(own) < SYLLABLE_HOPS:
            return None
        silence = now.caller.now - now.caller.ended
        self._is_opening &= not (is_decided and silence >= self._answer_hops)
        is_news = self._is_news(end, is_finished=is_finished, is_over=is_decided and now.is_last)
        may_mix = self._may_mix and language in HOST_LANGUAGES and is_whole
        may_mix = may_mix and (is_decided or self._routes_on_mixing or now.is_last) and now.has_said_enough
        if not (is_news or may_mix):
            return None
        # Whoever opens with more than a few words in another language than English is not asking for a third.
        is_foreign = language != "en" and (is_decided or not is_finished or len(own) >= SENTENCE_HOPS)
        asking = self._asking(is_foreign=is_foreign) if is_news else Asking.NEVER
        phrases = self._phrases if now.caller.age - silence - (end - self._heard) < self._deadline_hops else ()
        before: Sequence[int] = ()
        if is_decided and not may_mix:
            whole = own[bisect_left(own, self._start) :]
            own = self._unread(own, overlap=LONGEST_HOPS // 2 if phrases else WORD_HOPS)
            before = () if self._was_finished else whole[: len(whole) - len(own)]
        self._heard, self._was_finished = end, is_finished
        self._is_opening &= not (is_decided and is_whole)
        self._may_mix &= self._is_opening and not may_mix
        if not (asking or phrases or may_mix) or len(own) < SYLLABLE_HOPS or not now.speech.is_clear_at(own):
            return None
        return Listening(own, is_finished, asking, phrases, may_mix, before)

    def awaits_more(self, language: str | None) -> bool:
        """Whether a decision for it should wait for the rest of the phrase, as after "Can I talk to…"."""
        may_be_asking = self._is_open and (language == "en" or bool(self._phrases))
        return may_be_asking or (self._routes_on_mixing and self._may_mix and language in HOST_LANGUAGES)

    @property
    def _is_open(self) -> bool:
        return self.intent.may_follow or self.intent.is_incomplete

    def _is_news(self, end: int, *, is_finished: bool, is_over: bool) -> bool:
        """Words that have hardly grown are not worth hearing again, unless a request may have ended with them."""
        if not is_finished:
            return end - self._heard >= (USUAL_HOPS if self.intent.may_follow else USUAL_HOPS // 2)
        if is_over and not self._is_open:
            return end - self._heard >= HANG_UP_HOPS
        return end > self._heard or not self._was_finished

    def _asking(self, *, is_foreign: bool) -> Asking:
        is_expected = (self._is_opening or self.intent.refused) and (self.intent.language or not is_foreign)
        if self._requests and is_expected:
            return Asking.OPENING
        return Asking.LATE if self._requests == "always" else Asking.NEVER

    def _unread(self, own: Sequence[int], overlap: int) -> Sequence[int]:
        """What was no beginning of a request is not heard again. So an earlier request cannot confuse a later one."""
        if not self._is_open:
            self._start = max(self._start, self._heard - overlap * (not self._was_finished))
        return own[bisect_left(own, self._start) :]
