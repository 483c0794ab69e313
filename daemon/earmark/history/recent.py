"""A call of just before a restart, as a router may ask for it."""

from collections.abc import Sequence

from earmark.engine.stream import last_events
from earmark.events import FORGOTTEN, Decision, End, Event, Status, Update


def restored(events: Sequence[Event], default_route: str) -> list[Event]:
    """Its events that still count, with an end if the daemon was killed before that."""
    forgotten = max((one.seq for one in events if isinstance(one, Status) and one.code == FORGOTTEN), default=0)
    kept: list[Event] = [
        one for one in events if not (isinstance(one, Update) or (isinstance(one, Decision) and one.seq < forgotten))
    ]
    if isinstance(last := events[-1], End):
        return kept
    decision = next((one for one in reversed(kept) if isinstance(one, Decision)), None)
    cause = Status(code="daemon-died", message="the daemon was killed while this stream was open")
    ending = last_events(cause, decision, is_decided=bool(decision), route=default_route)
    for seq, event in enumerate(ending, last.seq + 1):
        event.stream, event.seq, event.time, event.at = last.stream, seq, last.time, last.at
    return kept + ending
