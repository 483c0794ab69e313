"""Who the caller is, from each hop's sound and level.

Positions are in hops of speech, and times in the hops that the stream has listened to.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from earmark.policy.foreground import AS_LOUD, BACKGROUND, SYLLABLE_HOPS, WORD_HOPS, Foreground
from earmark.vad.model import Sound
from earmark.vad.speech_buffer import BREAK_HOPS

_USUAL_DBFS, _FAINTER_DB, _MOST_FAINT = -32, 5, 2
"""Callers are at about −26 dBFS, and echo and television 15 dB or more below."""
_RING_HOPS = 60
"""The longest cadence of a ringback tone."""
_NOBODY = Foreground()


class CallerState(NamedTuple):
    positions: Sequence[int] = ()
    """Of their latest speech."""
    now: int = 0
    age: float = 0
    """Of the stream, which also counts the hops while it was paused."""
    began: int = 0
    ended: int = 0
    has_spoken: bool = False
    faintness: float = 0
    """From 0 for a usual level. A quiet caller differs from an echo only in that nobody louder follows."""
    idle_since: int = 0
    """When there last was music, ringing or a prompt."""
    busy_until: int = 0
    """The next ring, or the rest of a first word, may come until then."""

    @property
    def end(self) -> int:
        return self.positions[-1] + 1 if self.positions else 0


class Caller:
    def __init__(self, *, knows_all_echo: bool = False) -> None:
        self._voice, self._knows_all_echo = Foreground(), knows_all_echo
        self._now = self._age = self._held = self._held_at = self._idle_since = self._busy_until = 0
        self._clear = 0
        """Hops of their clear speech."""
        self._music = 0.0
        """The power of the music that is playing, which goes on under any voice."""
        self._has_answered = False
        """Their words began and ended without music, so any that follows is not their band."""

    @property
    def state(self) -> CallerState:
        voice = _NOBODY if self._is_sung else self._voice
        has_spoken = min(self._clear, voice.count) >= SYLLABLE_HOPS
        clocks = self._now, self._age, voice.began, voice.ended
        faintness = 0 if self._knows_all_echo else self._faintness
        return CallerState(voice.positions, *clocks, has_spoken, faintness, self._idle_since, self._busy_until)

    @property
    def is_holding(self) -> bool:
        """Music, ringing or a prompt is on the line."""
        return self._idle_since == self._now > 0

    @property
    def was_another_voice(self) -> bool:
        """If a louder one takes over now. Less is the caller's own soft beginning."""
        return self._faintness > 0 and self._voice.count > WORD_HOPS + 2 * SYLLABLE_HOPS

    def add_paused(self) -> None:
        self._age += 1

    def add_speech(self, position: int, power: float, *, is_clear: bool, is_playing: bool) -> int | None:
        """Returns where a much louder voice began, if one has. What came before is then no longer the caller's."""
        self._tick(Sound.SPEECH, is_playing)
        self._clear += is_clear
        if self._voice.count < SYLLABLE_HOPS:
            self._busy_until = max(self._busy_until, self._now + SYLLABLE_HOPS)
        return self._voice.add(position, self._now, power)

    def add_sound(self, sound: Sound, power: float, *, is_playing: bool) -> bool:
        """Returns whether it shows that the speech so far was a song's, or a word that was not the answer."""
        self._tick(sound, is_playing)
        voice = self._voice
        if sound is Sound.MUSIC and self._held >= SYLLABLE_HOPS:
            self._music += (power - self._music) / min(self._held - SYLLABLE_HOPS + 1, WORD_HOPS)
        if self._now - voice.ended == BREAK_HOPS and voice.count >= WORD_HOPS:
            self._has_answered |= self._held_at < voice.began
        is_sung, is_aside = self._is_sung, 0 < voice.count < WORD_HOPS < self._idle_since - voice.ended
        if sound is Sound.OTHER or power < BACKGROUND * self._music:  # The music may have stopped.
            self._music = min(self._music / 2, power / AS_LOUD)
        if is_dropped := is_sung or is_aside:
            self.drop()
        return is_dropped

    def disown(self, positions: Collection[int]) -> None:
        """That speech has turned out to be an echo."""
        self._voice.disown(positions)

    def drop(self) -> None:
        self._voice, self._clear, self._has_answered = Foreground(), 0, False

    def _tick(self, sound: Sound, is_playing: bool) -> None:
        self._age, self._now = self._age + 1, self._now + 1
        self._held = self._held + 1 if sound in (Sound.MUSIC, Sound.RINGING) else 0
        if self._held >= SYLLABLE_HOPS or self._is_sung:
            self._held_at = self._now
        self._idle_since = self._now if is_playing else max(self._idle_since, self._held_at)
        if sound is Sound.RINGING and self._held >= SYLLABLE_HOPS:
            self._busy_until = self._now + _RING_HOPS

    @property
    def _is_sung(self) -> bool:
        """A band is about as loud as its singer, and a radio in the caller's room is not."""
        return self._voice.count > 0 and not self._has_answered and AS_LOUD * self._voice.power < self._music

    @property
    def _faintness(self) -> float:
        return min(max(0, (_USUAL_DBFS - self._voice.level) / _FAINTER_DB), _MOST_FAINT)
