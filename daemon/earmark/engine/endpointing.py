"""Endpointing: how long a stream waits for its first decision. All but the hard limit run from the caller's speech."""

from enum import Enum, auto

from earmark.common.units import HOPS_PER_SECOND
from earmark.language.tracker import LEAST_SPEECH_HOPS
from earmark.routing.settings import DecisionSettings
from earmark.vad.foreground import Foreground
from earmark.vad.model import Sound

NOTABLE_SPEECH_HOPS = 3
"""Less is a click or a cough, and not a syllable."""

_USUAL_DBFS, _FAINTER_DB, _LONGEST_EXTRA_WAIT = -32, 5, 2
"""Callers are at about −26 dBFS, and echo and television 15 dB or more below. A quiet caller differs from those only
in that nobody louder follows. So each 5 dB below the usual range waits the timeouts' length, up to twice."""
_HOLD_HOPS = 3
"""So many of music or ringing in a row are no slip of the model."""
_RING_HOPS = 60
"""The longest cadence of a ringback tone."""
_ASIDE_HOPS = 10
"""A prompt that goes on for a second after the word was not waiting for an answer."""


class Timeout(Enum):
    PAUSE = auto()
    DEADLINE = auto()


class Endpointer:
    def __init__(self, settings: DecisionSettings) -> None:
        self.settings = settings
        self.caller = Foreground()
        self.now = 0
        """Hops that were listened to, which those of a paused stream are not."""
        self._age = self._held = self._clear = 0
        self._waiting_since = self._ringing_until = self._paused_after = 0
        self._has_run_out = False

    def tick(self, sound: Sound, *, is_clear: bool, is_playing: bool, is_paused: bool) -> None:
        self._age += 1
        if is_paused:
            return
        self.now += 1
        self._clear += is_clear
        self._held = self._held + 1 if sound in (Sound.MUSIC, Sound.RINGING) else 0
        if is_playing or self._held >= _HOLD_HOPS:
            self._waiting_since = self.now
        if sound is Sound.RINGING and self._held >= _HOLD_HOPS:
            self._ringing_until = self.now + _RING_HOPS

    @property
    def is_holding(self) -> bool:
        """Music, ringing or a prompt is on the line."""
        return self._waiting_since == self.now > 0

    def drop_aside(self) -> bool:
        """A word during music or a prompt is not the answer, and starts no timeout. Returns whether there was one."""
        is_word = 0 < self.caller.count < LEAST_SPEECH_HOPS
        if is_aside := is_word and self._waiting_since - self.caller.ended >= _ASIDE_HOPS:
            self.drop_caller()
        return is_aside

    def drop_caller(self) -> None:
        self.caller, self._clear = Foreground(), 0

    @property
    def is_faint(self) -> bool:
        return self._extra_wait > 0

    @property
    def may_decide_early(self) -> bool:
        return _seconds(self.now - self.caller.began) >= self._extra_wait * self.settings.undecided_seconds

    @property
    def is_past_deadline(self) -> bool:
        return _seconds(self._age) >= self.settings.deadline_seconds

    def timeout(self, silent_hops: int = 0) -> Timeout | None:
        """What has newly run out, or would have after so much more silence."""
        if self._has_run_out:
            return None
        if self.is_past_deadline or self._is_late(self.now + silent_hops):
            self._has_run_out = True
            return Timeout.DEADLINE
        silence, pause = self.now + silent_hops - self.caller.ended, self.settings.pause_seconds
        is_new = self._has_spoken and self._paused_after != self.caller.ended
        if is_new and self._has_waited(silence, pause):
            self._paused_after = self.caller.ended
            return Timeout.PAUSE
        return None

    def _is_late(self, now: int) -> bool:
        if self._has_spoken:
            return self._has_waited(now + 1 - self.caller.began, self.settings.undecided_seconds)
        may_be_starting = self.caller.count and now - self.caller.ended < NOTABLE_SPEECH_HOPS
        is_waiting = may_be_starting or now < self._ringing_until
        return not is_waiting and _seconds(now - self._waiting_since) >= self.settings.no_speech_seconds

    def _has_waited(self, hops: int, seconds: float) -> bool:
        return _seconds(hops) >= seconds and _seconds(hops) >= self._extra_wait * seconds

    @property
    def _has_spoken(self) -> bool:
        return min(self._clear, self.caller.count) >= NOTABLE_SPEECH_HOPS

    @property
    def _extra_wait(self) -> float:
        return min(max(0, (_USUAL_DBFS - self.caller.level) / _FAINTER_DB), _LONGEST_EXTRA_WAIT)


def _seconds(hops: int) -> float:
    return hops / HOPS_PER_SECOND
