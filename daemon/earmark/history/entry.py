"""One open stream's entry: what is kept of its events and its audio, until that is written."""

import io
import random
import wave
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from earmark.common.units import Floats
from earmark.events import FORGOTTEN, Decision, End, Event, Start, Status, Update
from earmark.history.calls import KEYS_A_MICROSECOND, first_number, without_text
from earmark.history.settings import HistorySettings

_MOST_UPDATES = 60
"""About three minutes of looks, which is long after the decision."""
_NOT_JUDGED = ("no-speech", "no-audio", "said", "digits")


class Row(NamedTuple):
    """Of the table `calls`, but for the label."""

    number: int
    stream_hash: int
    is_counted: bool
    """In the figures and the review queue. An outbound leg is not, nor the rest of a stream that has been counted."""
    default_route: str
    language: str | None = None
    route: str | None = None
    reason: str | None = None
    wait: float | None = None
    confidence: float | None = None
    seconds: float | None = None
    doubt: int | None = None
    """In thousandths."""
    heard_at: int | None = None
    """The last second in which it was known to be open. Null once a question about its id means the next call."""


@dataclass(eq=False)
class Change:
    """To one call, since it was last written."""

    row: Row
    events: list[Event] = field(default_factory=list)
    wav: bytes | None = None


def text_hash(text: str) -> int:
    """To look up an id or a name by, where SQLite could leave copies of the text itself behind."""
    return zlib.crc32(text.encode(errors="replace"))


def _new_number(at: datetime) -> int:
    return first_number(at) + random.randrange(KEYS_A_MICROSECOND)


class Entry:
    def __init__(self, start: Start, settings: HistorySettings, default_route: str, *, is_caller: bool) -> None:
        at = start.at or datetime.now(UTC)
        self.start, self._settings, self._asked = start, settings, (start.time, at)
        self.row = Row(_new_number(at), text_hash(start.stream), is_caller, default_route)
        self.count = self._updates = self._samples = self._rate = 0
        """Of the events that were kept."""
        self._latest: Update | None = None
        self._decision: Decision | None = None
        self._audio: list[bytes] = []

    def add(self, event: Event) -> list[Event]:
        """Returns what is to be kept of it."""
        kept: list[Event] = self._thinned(event) if isinstance(event, Update) else [event]
        if not kept:
            return kept
        at, row = event.at or datetime.now(UTC), self.row
        if isinstance(event, Decision):
            self._decision = event
        if isinstance(event, Status) and event.code == FORGOTTEN:
            row, self._asked, self._decision = Row(*row[:4]), (event.time, at), None
        elif isinstance(event, Decision) and row.reason is None:
            # A silent line has no audio to count, and a recording runs ahead of the clock.
            wait = max(event.time - self._asked[0], (at - self._asked[1]).total_seconds())
            row = row._replace(language=event.language, route=event.route, reason=event.reason, wait=round(wait, 1))
            is_judged = row.is_counted and event.reason not in _NOT_JUDGED
            row = row._replace(confidence=event.confidence, doubt=_thousandths(event.confidence) if is_judged else None)
        elif isinstance(event, End):
            row = row._replace(seconds=event.time, doubt=_final_doubt(row, event))
        self.row, self.count = row, self.count + 1
        self.note_open(at)
        return kept if self._settings.transcripts else [*without_text(kept)]

    def note_open(self, at: datetime) -> None:
        self.row = self.row._replace(heard_at=int(at.timestamp()))

    def renew(self, at: datetime) -> list[Event]:
        """Go on under a new key. Returns the events that still count."""
        is_counted = self.row.is_counted and not self._decision
        self.row = self.row._replace(number=_new_number(at), is_counted=is_counted, doubt=None)
        self.count = self._updates = 0
        return [self.start, *filter(None, [self._decision])]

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

    def _thinned(self, update: Update) -> list[Event]:
        language = update.results.get("language")
        if self._updates >= _MOST_UPDATES or language == (self._latest and self._latest.results["language"]):
            return []
        self._updates, self._latest = self._updates + 1, update.model_copy(update={"results": {"language": language}})
        return [self._latest]


def _final_doubt(row: Row, end: End) -> int | None:
    """The rest of the call is a second opinion, but not on what a caller has asked for."""
    if row.doubt is None or row.reason == "asked" or not (whole := end.results.get("language")):
        return row.doubt
    return max(row.doubt, _thousandths(whole.probs.get(row.language or "", 0)))


def _thousandths(confidence: float) -> int:
    return round(1000 * (1 - confidence))
