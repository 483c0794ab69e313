"""A call of just before a restart, as a router may ask for it."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from earmark.engine.stream import last_events
from earmark.events import FORGOTTEN, Decision, End, Event, Status, Update


class Recent(NamedTuple):
    events: Sequence[Event]
    default_route: str
    heard_at: datetime

    def restored(self) -> list[Event]:
        """Its events that still count, with an end if the daemon was killed before that."""
        forgotten = max(
            (one.seq for one in self.events if isinstance(one, Status) and one.code == FORGOTTEN), default=0
        )
        kept: list[Event] = [
            one
            for one in self.events
            if not (isinstance(one, Update) or (isinstance(one, Decision) and one.seq < forgotten))
        ]
        if isinstance(last := self.events[-1], End):
            return kept
        decision = next((one for one in reversed(kept) if isinstance(one, Decision)), None)
        cause = Status(code="daemon-died", message="the daemon was killed while this stream was open")
        ending = last_events(cause, decision, is_decided=bool(decision), route=self.default_route)
        at = max(self.heard_at, last.at or self.heard_at)
        for seq, event in enumerate(ending, last.seq + 1):
            event.stream, event.seq, event.time, event.at = last.stream, seq, last.time, at
        return kept + ending
