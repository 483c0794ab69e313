"""What a stream's fast path leaves for its slow path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from earmark.engine.timeline import Ending
from earmark.events import Result, Results
from earmark.language.tracker import LEAST_SPEECH_HOPS
from earmark.speakers.diarization.tracker import Speaker, SpeakerChange
from earmark.vad.speech_buffer import RecentSpeech

SCRAP_HOPS = 5
"""A call that ends at its decision brings less speech than this after it, which changes nothing."""
_MANY_WORDS_HOPS = 25
"""So much speech is more than a greeting, however broken up."""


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
    KEY = auto()
    PAUSE = auto()
    DEADLINE = auto()
    END = auto()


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
    conclude: Callable[[], Ending] | None = None
    """At the end. It is slow, and gives the `ending`."""
    ending: Ending | None = None
    custom: Results = field(default_factory=dict)
    """From the user's own models."""
    key: str | None = None
    is_past_deadline: bool = False

    @property
    def caller_end(self) -> int:
        return self.caller[-1] + 1 if self.caller else 0

    @property
    def is_caller_talking(self) -> bool:
        return self.caller_end == self.speech.spoken > 0 and self.speech.hops[-1].is_speech

    @property
    def has_said_enough(self) -> bool:
        """More than one word, or one that is repeated, as in "Hello? Hello?"."""
        return len(self.caller) >= _MANY_WORDS_HOPS or self.speech.longest_phrase(self.caller) >= LEAST_SPEECH_HOPS
