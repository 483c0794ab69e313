"""A call as the history gives it, and the questions that it answers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from earmark.common.numbers import TelephoneNumber
from earmark.common.settings import ANY_CASE
from earmark.events import Event, Reason
from earmark.language.codes import one_label
from earmark.publish.text import without_text

if TYPE_CHECKING:
    from earmark.history.counts import Tally

UNDECIDED = "none"
MOST_CALLS = 1000
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def ago(text: str) -> datetime | None:
    """From a span such as `7d`, `12h`, `30m` or `4w`."""
    span = re.fullmatch(r"([0-9]{1,4}) ?([mhdw])", text.strip().lower())
    return span and datetime.now(UTC) - timedelta(**{_UNITS[span[2]]: int(span[1])})


def _moment(value: object) -> object:
    if not isinstance(value, str):
        return value
    if then := ago(value):
        return then
    if re.fullmatch(r"[\d.]+", value):  # Pydantic would take a year for seconds since 1970.
        raise ValueError("must be a date or a time, such as 2027-01-31 or 2027-01-31T14:30, or a span such as 7d")
    # An offset's `+` becomes a space in a query that was typed by hand.
    return re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)|(?<=\.\d{6}) ", "+", value)


Language = Annotated[str, AfterValidator(one_label)]
_Outcome = Annotated[str, AfterValidator(lambda text: UNDECIDED if text.lower() == UNDECIDED else one_label(text))]
_Moment = Annotated[datetime, BeforeValidator(_moment), AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or UTC))]
_Text = Annotated[str, Field(max_length=500)]


class Call(BaseModel, use_attribute_docstrings=True):
    key: str
    stream: str
    started_at: datetime
    source: str
    metadata: dict[str, str]
    language: str | None
    """This and the next four are of the decision that routed it: the first, or the first after a `forget`."""
    route: str | None
    reason: Reason | None
    confidence: float | None
    wait_seconds: float | None
    seconds: float | None
    """Null until it has ended."""
    label: str | None
    """The true language, as somebody has marked it."""
    doubt: float | None
    """How likely its language is to be wrong. Null if there was nothing to judge."""
    has_audio: bool
    guess: str | None = None
    """Of the decision that routed it."""
    line: str | None = None
    caller: str | None = None
    """Their number, as the switch wrote it."""


class CallDetails(Call):
    events: list[Event]
    """Of the updates, only the first few that changed the language's probabilities, with no other result."""
    outbound_events: list[Event] = []
    """The same of what was played to the caller, if that came as a stream of its own."""

    def without_text(self) -> Self:
        events, outbound = [*without_text(self.events)], [*without_text(self.outbound_events)]
        return self.model_copy(update={"events": events, "outbound_events": outbound})


class Search(BaseModel, extra="forbid", use_attribute_docstrings=True):
    stream: _Text | None = None
    """The whole id."""
    q: _Text | None = None
    """A part of the id, or of a value in the metadata, in any letter case."""
    line: _Text | None = None
    caller: TelephoneNumber | None = None
    """A telephone number, however it is written."""
    since: _Moment | None = None
    """When the call began. Without an offset, in UTC. `7d` is seven days ago."""
    until: _Moment | None = None
    language: _Outcome | None = None
    """`none` finds the calls that were decided without one."""
    route: _Text | None = None
    reason: Annotated[Reason, ANY_CASE] | None = None
    labelled: bool | None = None
    review: bool = False
    """The unlabelled calls, the most doubtful first."""
    limit: int = Field(50, ge=1, le=MOST_CALLS)
    cursor: str | None = None
    """The `next` of the page before."""
    utc_offset: int = Field(0, gt=-1440, lt=1440, exclude_if=lambda minutes: minutes % 60 == 0)
    """In minutes. A summary's hours are those of that zone: with 330, they begin at half past in UTC."""

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, given: dict[str, object]) -> dict[str, object]:
        return {name: value for name, value in given.items() if value not in ("", None)}

    @model_validator(mode="after")
    def _cursor_is_ours(self) -> Self:
        if self.cursor and not re.fullmatch(r"\d{4}-" * self.review + r"[0-7][0-9a-f]{15}", self.cursor, re.ASCII):
            raise ValueError("cursor: must be the `next` of the same search")
        return self

    def place(self, call: Call) -> str:
        """Calls come in falling order of this."""
        return f"{round(1000 * (call.doubt or 0)):04}-{call.key}" if self.review else call.key


Partial = Annotated[bool, Field(exclude_if=lambda partial: not partial, description="A replica did not answer.")]


class Page(BaseModel):
    calls: list[Call]
    next: str | None
    partial: Partial = False

    @classmethod
    def of(cls, found: Iterable[Call], search: Search, *, partial: bool = False) -> Self:
        """From each history's `search`."""
        calls = sorted({call.key: call for call in found}.values(), key=search.place, reverse=True)
        following = search.place(calls[search.limit - 1]) if len(calls) > search.limit else None
        return cls(calls=calls[: search.limit], next=following, partial=partial)


class Label(BaseModel):
    key: str
    language: Language | None


class Labelling(BaseModel):
    """What became of a table of ids and labels."""

    labelled: list[str] = []
    ambiguous: list[str] = []
    """Several calls have each of these ids."""


class CallerData(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """All that is kept of one number."""

    remembered: str | None = None
    calls: list[CallDetails] = []
    audio: dict[str, bytes] = {}
    """WAV files, by their calls' keys."""


class Erasure(BaseModel):
    calls: int = 0
    was_remembered: bool = False


class Count(BaseModel):
    """Of the decided calls of one hour, language and route."""

    hour: datetime
    language: str | None
    route: str
    calls: int
    wait_seconds: float
    """Their sum."""


class Figures(BaseModel):
    calls: int
    undecided: float
    """The share that got no language."""
    mean_wait_seconds: float

    @classmethod
    def of(cls, counts: Sequence["Count | Tally"]) -> "Figures":
        calls = sum(count.calls for count in counts)
        undecided = sum(count.calls for count in counts if not count.language) / (calls or 1)
        wait = sum(count.wait_seconds for count in counts) / (calls or 1)
        return Figures(calls=calls, undecided=round(undecided, 4), mean_wait_seconds=round(wait, 2))


class Summary(BaseModel):
    all: Figures
    languages: dict[str, Figures]
    routes: dict[str, Figures]
    hours: dict[str, Figures]
    partial: Partial = False

    @classmethod
    def of(cls, counts: Sequence[Count], *, partial: bool = False) -> Self:
        def by(name: Callable[[Count], str]) -> dict[str, Figures]:
            groups = defaultdict(list)
            for count in counts:
                groups[name(count)].append(count)
            return {name: Figures.of(groups[name]) for name in sorted(groups)}

        return cls(
            all=Figures.of(counts),
            languages=by(lambda count: count.language or UNDECIDED),
            routes=by(lambda count: count.route),
            hours=by(lambda count: f"{count.hour:%Y-%m-%dT%H:%M}:00Z"),
            partial=partial,
        )
