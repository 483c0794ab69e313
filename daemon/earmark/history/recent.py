"""A call of just before a restart, as a router may ask for it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from earmark.engine.outbox import last_events, stamp
from earmark.events import BUILT_IN_RESULTS, FORGOTTEN, Decision, End, Event, Results, Status, Update
from earmark.history.entry import CALLER, Change, Row

_NO_RESULTS: Results = dict.fromkeys(BUILT_IN_RESULTS)


class Recent(NamedTuple):
    row: Row
    legs: Mapping[int, Sequence[Event]]

    def standing(self, leg: int) -> list[Event]:
        """Its events that still count."""
        forgotten = self._forgotten(leg).seq
        return [
            one
            for one in self.legs[leg]
            if not (isinstance(one, Update) or (isinstance(one, Decision) and one.seq < forgotten))
        ]

    def ending(self) -> Change:
        """The events that it is still owed, if the daemon was killed while it was open."""
        change = Change(self.row)
        for leg, (*_, last) in self.legs.items():
            if isinstance(last, End):
                continue
            decision = next((one for one in reversed(self.standing(leg)) if isinstance(one, Decision)), None)
            cause = Status(code="daemon-died", message="the daemon was killed while this stream was open")
            heard = self.legs[leg][self.legs[leg].index(self._forgotten(leg)) :]
            latest = next((one for one in reversed(heard) if isinstance(one, Update | Decision)), None)
            if latest:  # A stored update has only the language.
                results = (decision.results if decision else _NO_RESULTS) | latest.results
                latest = latest.model_copy(update={"results": results})
            ending = last_events(cause, latest, is_decided=bool(decision), route=self.row.default_route)
            heard_at = datetime.fromtimestamp(self.row.heard_at or 0, UTC)
            at = max(heard_at, last.at or heard_at)
            for seq, event in enumerate(ending, last.seq + 1):
                stamp(event, self.legs[leg][0], seq, last.time)
                event.at = at
                change.events.append((leg, event))
                if leg == CALLER or (CALLER not in self.legs and isinstance(event, End)):
                    change.row = change.row.after(event, last.time - self._forgotten(leg).time)
        return change

    def _forgotten(self, leg: int) -> Event:
        """The last `forgotten`, or else the start."""
        events = self.legs[leg]
        return next((one for one in reversed(events) if isinstance(one, Status) and one.code == FORGOTTEN), events[0])
