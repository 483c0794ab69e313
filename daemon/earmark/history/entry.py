"""One open call's entry: what is kept of its legs' events and of its audio, until that is written."""

import io
import time
import wave
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime

import numpy as np

from earmark.common.calls import microseconds, moment, number_of
from earmark.common.units import Floats
from earmark.events import FORGOTTEN, OTHER, Decision, End, Event, Start, Status, Update
from earmark.history.settings import HistorySettings
from earmark.publish.text import without_text

CALLER = 0
"""The number of the caller's leg. Outbound legs have higher ones."""
_MOST_UPDATES = 60
"""About three minutes of looks, which is long after the decision."""
_LIKELY = 0.5
_NOT_JUDGED = ("no-speech", "no-audio", "said", "digits", "menu", "remembered")


@dataclass(frozen=True)
class Row:
    """Of the table `calls`, but for the label and the audio."""

    number: int
    """Its key, which orders the calls."""
    started: int
    """In microseconds since 1970."""
    default_route: str
    is_counted: bool = True
    """In the figures and the review queue. The rest of a call that has been counted is not."""
    language: str | None = None
    route: str | None = None
    reason: str | None = None
    wait: float | None = None
    confidence: float | None = None
    seconds: float | None = None
    doubt: int | None = None
    """In thousandths."""
    line: str | None = None
    guess: str | None = None
    unserved: str | None = None
    """A language that is no candidate, which the caller asked for or seemed to speak."""
    heard_at: int | None = None
    """The last second in which it was known to be open. Null once a question about its id means the next call."""

    @property
    def day(self) -> date:
        return moment(self.started).date()

    def after(self, event: Event, wait: float) -> "Row":
        """After an event of the caller's leg, which came `wait` seconds after a decision became due."""
        if isinstance(event, Status) and event.code == FORGOTTEN:
            undecided = replace(self, language=None, route=None, reason=None, guess=None, unserved=None)
            return replace(undecided, wait=None, confidence=None, doubt=None)
        if isinstance(event, Decision) and self.reason is None:
            doubt = _thousandths(event.confidence) if self.is_counted and event.reason not in _NOT_JUDGED else None
            routed = replace(self, language=event.language, route=event.route, reason=event.reason)
            routed = replace(routed, guess=event.guess.language if event.guess else None, unserved=unserved(event))
            return replace(routed, wait=round(wait, 1), confidence=event.confidence, doubt=doubt)
        if isinstance(event, End):
            return replace(self, seconds=event.time, doubt=_final_doubt(self, event))
        return self


@dataclass(eq=False)
class Change:
    """To one call, since it was last written."""

    row: Row
    events: list[tuple[int, Event]] = field(default_factory=list)
    """Each with the number of its leg."""
    is_new: bool = False
    """Otherwise a call that is not in the history has been erased, and stays so."""
    is_superseded: bool = False
    """A question about its id means a later call from now on."""
    wav: bytes | None = None
    label: str | None = None


@dataclass
class _Leg:
    number: int
    start: Start
    decision: Decision | None = None
    latest: Update | None = None
    updates: int = 0


class Entry:
    def __init__(self, number: int, at: datetime, settings: HistorySettings, default_route: str) -> None:
        self.row, self._settings = Row(number, microseconds(at), default_route), settings
        self.began = time.monotonic()
        self.legs: dict[str, _Leg] = {}
        """The open ones, by their streams."""
        self.has_caller = False
        self.count = self._outbound_legs = self._samples = self._rate = 0
        """Of the events that were kept."""
        self._asked = 0.0, self.began
        self._audio: list[bytes] = []

    def open_leg(self, start: Start, default_route: str, *, is_caller: bool) -> None:
        if is_caller:
            self.has_caller, self._asked = True, (start.time, time.monotonic())
            self.row = replace(self.row, default_route=default_route, line=start.line)
        else:
            self._outbound_legs += 1
        self.legs[start.stream] = _Leg(CALLER if is_caller else self._outbound_legs, start)

    def add(self, event: Event) -> list[tuple[int, Event]]:
        """Returns what is to be kept of it."""
        leg = self.legs[event.stream]
        kept: list[Event] = _thinned(event, leg) if isinstance(event, Update) else [event]
        if not kept:
            return []
        now, is_forgotten = time.monotonic(), isinstance(event, Status) and event.code == FORGOTTEN
        if is_forgotten or isinstance(event, Decision):
            leg.decision = event if isinstance(event, Decision) else None
        if isinstance(event, End):
            del self.legs[event.stream]
        if leg.number == CALLER:
            # A silent line has no audio to count, and a recording runs ahead of the clock.
            self.row = self.row.after(event, max(event.time - self._asked[0], now - self._asked[1]))
            self._asked = (event.time, now) if is_forgotten else self._asked
        elif isinstance(event, End) and not self.has_caller:
            self.row = replace(self.row, seconds=event.time)
        self.count += 1
        self.note_open(event.at or datetime.now(UTC))
        return [(leg.number, one) for one in (kept if self._settings.transcripts else without_text(kept))]

    def note_open(self, at: datetime) -> None:
        self.row = replace(self.row, heard_at=int(at.timestamp()))

    def renew(self, key: str, at: datetime) -> Change:
        """Go on under a new key, with the events that still count."""
        is_counted = self.row.is_counted and self.row.reason is None
        self.row = replace(self.row, number=number_of(key), started=microseconds(at), is_counted=is_counted, doubt=None)
        self.note_open(at)
        self.count, self.began = 0, time.monotonic()
        for leg in self.legs.values():
            leg.updates = 0
        events = [(leg.number, event) for leg in self.legs.values() for event in (leg.start, leg.decision) if event]
        return Change(self.row, [(leg, one.model_copy(update={"call": key})) for leg, one in events], is_new=True)

    def add_audio(self, samples: Floats, rate: int) -> bool:
        """Returns whether more is wanted."""
        most = round(self._settings.audio_seconds * rate)
        kept = np.nan_to_num(samples[: most - self._samples]).clip(-1, 1 - 2**-15)
        self._audio.append((kept * 2**15).round().astype("<i2").tobytes())
        self._samples, self._rate = self._samples + len(kept), rate
        return self._samples < most

    def take_audio(self) -> bytes | None:
        """As a WAV file."""
        if not (pcm := b"".join(self._audio)):
            return None
        self._audio.clear()
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((1, 2, self._rate, 0, "NONE", ""))
            writer.writeframes(pcm)
        return file.getvalue()


def unserved(decision: Decision) -> str | None:
    result, guess = decision.results.get("language"), decision.guess
    is_other = (decision.language or (result and result.top)) == OTHER
    is_likely = guess and guess.probability >= _LIKELY and not (result and guess.language in result.probs)
    return guess.language if guess and is_other and is_likely and decision.reason != "remembered" else None


def _thinned(update: Update, leg: _Leg) -> list[Event]:
    language = update.results.get("language")
    if leg.updates >= _MOST_UPDATES or language == (leg.latest and leg.latest.results["language"]):
        return []
    leg.updates, leg.latest = leg.updates + 1, update.model_copy(update={"results": {"language": language}})
    return [leg.latest]


def _final_doubt(row: Row, end: End) -> int | None:
    """The rest of the call is a second opinion, but not on what a caller has asked for."""
    if row.doubt is None or row.reason == "asked" or not (whole := end.results.get("language")):
        return row.doubt
    return max(row.doubt, _thousandths(whole.probs.get(row.language or "", 0)))


def _thousandths(confidence: float) -> int:
    return round(1000 * (1 - confidence))
