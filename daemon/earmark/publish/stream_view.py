"""What the web page shows of one stream, kept up to date from its events."""

import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count, islice
from typing import Any, TypeAlias, cast

from pydantic_core import from_json, to_json

from earmark.common.calls import Leg
from earmark.common.units import HOPS_PER_SECOND
from earmark.events import (
    ATTENDANT,
    FORGOTTEN,
    TEXT_FIELDS,
    UNCLEAR,
    UNSURE,
    Decision,
    End,
    Event,
    Start,
    Status,
    Update,
)
from earmark.publish.text import without_text

Revision: TypeAlias = Callable[[Event], Event]
"""Gives an event with other names for its speakers."""

TIMELINE_SECONDS = 60
_MOST_CAPTIONS = 3
_STALL_SECONDS = 3
_NOT_FAULTS = ("language-ready", "source-restored", "paused", "resumed", ATTENDANT, FORGOTTEN, UNCLEAR, UNSURE)
FATAL_FAULTS = ("stream-failed", "worker-died", "daemon-died", "replica-lost")
_NOT_DRAWN = ("age", "speaker")
_numbers = count(1)


def is_fault(status: Status) -> bool:
    return status.code not in _NOT_FAULTS


class StreamView:
    def __init__(self, start: Start) -> None:
        self.key = self.version = next(_numbers)
        """The key tells apart the streams that have had one id. The version grows with every change but an update."""
        self.start, self.seconds = start, start.time
        self.calls = {start.call}
        """A stream that stays open for days has had several keys in the history."""
        self.is_call = Leg.split(start.stream)[1] is Leg.INBOUND
        self.end: End | None = None
        self.wait_seconds: float | None = None
        """For the decision that routed it: the first since it began, or since it was told to forget."""
        self.spectra: deque[tuple[int, bytes]] = deque(maxlen=TIMELINE_SECONDS * HOPS_PER_SECOND)
        """The spectrogram's messages that pages have been sent, each with its hop."""
        self.moment_count = 0
        self._moments: deque[bytes] = deque(maxlen=TIMELINE_SECONDS * HOPS_PER_SECOND)
        """As JSON, which takes far less memory than an update, and none of the collector's time."""
        self._update: Update | None = None
        self._events: list[Event] = []
        """The decisions, turns and transcripts that are still on show."""
        self._status: Status | None = None
        self._asked: Event = start
        self._routed_by: int | None = None
        self._is_cut_off = self._is_expired = False
        self._heard_at = time.monotonic()
        self._namings: list[tuple[float, Revision]] = []

    @property
    def is_stalled(self) -> bool:
        return not self.end and time.monotonic() - self._heard_at > _STALL_SECONDS

    @property
    def speakers(self) -> set[str]:
        parts = (*self._events, *(self.end.segments if self.end else ()))
        result = latest.results.get("speaker") if (latest := self.end or self._update) else None
        return {part.speaker for part in parts if hasattr(part, "speaker")} | {*(result.probs if result else ())}

    def add_update(self, update: Update, *, is_drawn: bool) -> None:
        self._update, self.seconds, self._heard_at = update, update.time, time.monotonic()
        if is_drawn:
            curves = {name: result for name, result in update.results.items() if name not in _NOT_DRAWN}
            self._moments.append(to_json({"time": update.time, "speech": update.speech, "curves": curves}))
            self.moment_count += 1

    def add(self, event: Event) -> None:
        self.version, self.seconds = next(_numbers), max(self.seconds, event.time)
        self.calls.add(event.call)
        if isinstance(event, End):
            self.end = event
        elif isinstance(event, Status):
            self._status = event
            self._is_cut_off |= event.code in FATAL_FAULTS
            if event.code == FORGOTTEN:
                self._asked = event
                if (self._routed_by or 0) < event.seq:  # From another replica, it may come after the next decision.
                    self._routed_by = self.wait_seconds = None
        else:
            if isinstance(event, Decision) and self._routed_by is None and event.reason != "changed":
                self._routed_by, self.wait_seconds = event.seq, _seconds_between(self._asked, event)
            for until, revised in self._namings:  # A turn or a phrase is published a little after it is spoken.
                event = revised(event) if getattr(event, "start", until) < until else event
            self._events.append(event)
            self._drop_old_events()

    def name_voice(self, revised: Revision) -> None:
        """For all that has been spoken so far."""
        self._namings.append((self.seconds, revised))
        self.revise(revised)

    def revise(self, revised: Revision) -> None:
        self.version, self._events = next(_numbers), [*map(revised, self._events)]
        for name in ("_update", "end"):
            if event := getattr(self, name):
                setattr(self, name, revised(event))

    def expire(self) -> None:
        """Drops what tells what was said: the text and the spectrogram."""
        if self.end and not self._is_expired:
            *self._events, end = without_text([*self._events, self.end])
            self.version, self.end, self._is_expired = next(_numbers), cast(End, end), True
            self.spectra.clear()

    def drop_moments(self) -> None:
        self._moments.clear()

    def described(self) -> dict[str, Any]:
        decisions = self._of_type("decision")
        standing = decisions[-1] if decisions and decisions[-1].seq > self._asked.seq else None
        return {
            "key": self.key,
            "start": self.start,
            "is_call": self.is_call,
            "time": self.seconds,
            "update": self._update,
            "decisions": decisions,
            "decision": standing,
            "wait_seconds": self.wait_seconds if standing and standing.seq == self._routed_by else None,
            "turns": self._of_type("turn"),
            "captions": self._of_type("transcript"),
            "fault": self._status if self._status and is_fault(self._status) else None,
            "is_cut_off": self._is_cut_off,
            "is_expired": self._is_expired,
            "end": self.end and self.end.model_dump(exclude={"segments": {"__all__": TEXT_FIELDS}}),
        }

    def progress(self, known_moments: int) -> dict[str, Any]:
        """Its latest update, and its timeline's moments after the first so many."""
        moments = islice(self._moments, max(0, len(self._moments) - (self.moment_count - known_moments)), None)
        return {"update": self._update, "is_stalled": self.is_stalled, "moments": [*map(from_json, moments)]}

    def _of_type(self, kind: str) -> list[Event]:
        return [event for event in self._events if event.type == kind]

    def _drop_old_events(self) -> None:
        """The latest decision and the latest captions stay, however old they are."""
        captions, decisions = self._of_type("transcript"), self._of_type("decision")
        oldest = self.seconds - TIMELINE_SECONDS
        drawn = [event for event in self._of_type("turn") + decisions[:-1] if event.time >= oldest]
        self._events = drawn + decisions[-1:] + captions[-_MOST_CAPTIONS:]


def published_at(event: Event) -> datetime:
    return event.at or datetime.now(UTC)


def _seconds_between(earlier: Event, later: Event) -> float:
    """A silent line has no audio to count, and a recording runs ahead of the clock."""
    return round(max(later.time - earlier.time, (published_at(later) - published_at(earlier)).total_seconds()), 1)
