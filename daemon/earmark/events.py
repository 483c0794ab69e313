"""The events that Earmark publishes. docs/events.md describes them for subscribers."""

from datetime import datetime
from functools import partial
from operator import is_, not_
from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import BaseModel, Field, TypeAdapter

GENDERS = ("female", "male")
AGES = ("child", "teens", "twenties", "thirties", "forties", "fifties", "sixties+")
OTHER = "other"
FORGOTTEN = "forgotten"
"""The code of the status after which a stream's earlier decisions no longer count."""
UNSURE = "unsure"
"""The code of the status that an attended call gets in place of a decision without a language."""
ATTENDANT = "attendant"
"""The code of the status for each step of the attendant's script."""
UNCLEAR = "transcript-unclear"
"""The code of the status for speech that gets no text. It is an outcome rather than a fault, and may come often."""
TIME_HEADER = "Earmark-Time"
"""Tells a subscriber when its subscription began, by the clock of the events' `at`."""
BUILT_IN_RESULTS = ("language", "gender", "age", "speaker")

Reason: TypeAlias = Literal[
    "confident",
    "pause",
    "deadline",
    "ended",
    "no-speech",
    "no-audio",
    "changed",
    "asked",
    "said",
    "digits",
    "menu",
    "remembered",
]
REASONS: tuple[str, ...] = get_args(Reason)

_is_none = partial(is_, None)
"""Unlike a lambda, it runs no Python code while an event is serialised."""


class Result(BaseModel):
    """One question's answer: probabilities that sum to 1, and the likeliest label."""

    top: str
    probs: dict[str, float]
    scores: dict[str, float] = Field({}, exclude_if=not_)
    """For the speaker: the cosine to each listed voice that there is one to compare with."""


Results: TypeAlias = dict[str, Result | None]


def custom_names(results: Results) -> list[str]:
    """Of the results that the user's own models add."""
    return [name for name in results if name not in BUILT_IN_RESULTS]


class Word(BaseModel):
    """In a script without spaces it is a character or a few."""

    start: float
    end: float
    text: str
    """With the space before it, if it has one, and the punctuation after it."""


class Segment(BaseModel):
    """A stretch of one speaker in one language, in seconds from the start of the stream."""

    start: float
    end: float
    language: str | None
    """Null unless it is known well enough."""
    speaker: str
    gender: str | None = None
    """How that voice sounds; null unless that is clear."""
    text: str | None = Field(None, exclude_if=_is_none)
    """In the `end` of a stream that is transcribed."""
    english: str | None = Field(None, exclude_if=_is_none)
    confidence: float | None = Field(None, exclude_if=_is_none)
    """Of the text."""
    words: list[Word] = Field([], exclude_if=not_)
    """Only in a recording's `end`. They would make a long call's too large for some subscribers."""


TEXT_FIELDS = {"text", "english", "confidence", "words"}
"""Of a segment: what only those may have who may read what was said."""


class Guess(BaseModel):
    """The likeliest of all languages, whether it is a candidate or not."""

    language: str
    probability: float


class BaseEvent(BaseModel, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True):
    v: Literal[1] = 1
    type: str
    stream: str = ""
    call: str | None = Field(None, exclude_if=_is_none)
    """The daemon's key for the call, which its legs share and the history knows it by."""
    seq: int = 0
    """From 0 in its stream, with no gaps."""
    time: float = 0
    """Seconds of audio so far."""
    at: datetime | None = Field(None, exclude_if=_is_none)
    """When the daemon published it."""


class Start(BaseEvent):
    """A stream has opened."""

    type: Literal["start"] = "start"
    source: str
    metadata: dict[str, str]
    candidates: list[str]
    line: str | None = None
    """Which of the `[lines]` has given it its settings."""


class Update(BaseEvent):
    """The person talking now; sent for every 100 ms of audio."""

    type: Literal["update"] = "update"
    speech: float
    speech_seconds: float
    level: float
    """RMS, in decibels below full scale."""
    results: Results
    mixed: bool


class Decision(BaseEvent):
    """The language to act on."""

    type: Literal["decision"] = "decision"
    language: str | None
    confidence: float
    reason: Reason
    guess: Guess | None = None
    """Null if no speech was judged. If the caller asked for a language, it is that one."""
    choices: list[str] = []
    """If it names no candidate: the three likeliest, the likeliest first."""
    route: str | None = None
    """The name that the rules in the settings give it."""
    rule: int | None = Field(0, exclude_if=lambda rule: rule == 0)
    """Which of the `[[routes]]` gave that name, counted from 1. Null if none did. Older releases stored none."""
    line: str | None = None
    metadata: dict[str, str] = {}
    """This and `line` are as in the `start`."""
    mixed: bool
    speech_seconds: float
    results: Results


class Turn(Segment, BaseEvent):
    """The speaker or the language has changed. This is the segment that finished."""

    type: Literal["turn"] = "turn"


class Transcript(BaseEvent):
    """What was said in one phrase."""

    type: Literal["transcript"] = "transcript"
    start: float
    end: float
    speaker: str
    language: str
    text: str
    english: str | None = Field(None, exclude_if=_is_none)
    """With `transcript.translate`."""
    confidence: float | None = Field(None, exclude_if=_is_none)
    """The geometric mean of the probabilities of the text's tokens. Older releases stored none."""
    words: list[Word] = Field([], exclude_if=not_)


class Status(BaseEvent):
    """A fault or a recovery."""

    type: Literal["status"] = "status"
    code: str
    message: str


class End(BaseEvent):
    """A stream has closed. Its results cover all of it."""

    type: Literal["end"] = "end"
    speech_seconds: float
    results: Results
    segments: list[Segment]
    languages: dict[str, float]
    """Each language's share of the speech."""
    mixed: bool


Event: TypeAlias = Start | Update | Decision | Turn | Transcript | Status | End
EVENT_TYPES = ("start", "update", "decision", "turn", "transcript", "status", "end")
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
"""Parses any event's JSON, and gives their schema."""


class Json:
    """An event's JSON, which is written once, when an output first calls for it."""

    def __init__(self, event: Event, text: str = "") -> None:
        self._event, self._text = event, text

    def __call__(self) -> str:
        self._text = self._text or self._event.model_dump_json()
        return self._text
