"""All that the web page shows of the live streams. It is kept here, so that every page shows the same."""

import asyncio
import math
import statistics
import time
import zlib
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from earmark.events import Decision, End, Event, Start, Status, Update
from earmark.publish.load import Figures, Load
from earmark.publish.stream_view import Revision, StreamView, is_fault, published_at

_MOST_RECENT, _MOST_FAULTS = 50, 20


class Overview:
    """It is *watched* while a page is open, and for `kept_seconds` after the last one has closed.

    Only then does it keep timelines, or anything of a stream that ended more than `kept_seconds` ago.
    The text and the spectrogram of such a stream go in any case.
    """

    def __init__(self, kept_seconds: float) -> None:
        self.open: dict[str, StreamView] = {}
        self.recent: list[StreamView] = []
        """The latest first."""
        self.faults: list[Status] = []
        """The latest first, and one for each stream and code."""
        self.load = Load()
        self.voice_numbers: dict[str, int] = {}
        """Each enrolled name's place in the list of voices, which gives it its colour."""
        self.history_changes = self.voice_changes = 0
        """A page reads the history or the voices again when these grow."""
        self.history_changes_elsewhere: list[int] | None = []
        """The same count of each other replica. None while they are unknown, as they are without NATS."""
        self.voice_names = 0
        """A checksum, by which a reloaded page knows whether the names in its recording still hold."""
        self._kept_seconds, self._pages, self._last_page_left = kept_seconds, 0, -math.inf
        self._revised: Revision = lambda event: event

    @property
    def is_watched(self) -> bool:
        return self._pages > 0 or time.monotonic() - self._last_page_left < self._kept_seconds

    @property
    def streams(self) -> list[StreamView]:
        return [*self.open.values(), *self.recent]

    @property
    def calls(self) -> set[str]:
        """The keys of those of which something is kept."""
        of_streams = (key for view in self.streams for key in view.calls)
        return {*filter(None, (*of_streams, *(fault.call for fault in self.faults)))}

    @property
    def call_figures(self) -> Figures:
        calls = [view for view in self.streams if view.is_call]
        waits = [view.wait_seconds for view in calls if view.wait_seconds is not None]
        return {"open": sum(not view.end for view in calls), "median": statistics.median(waits) if waits else None}

    @contextmanager
    def shown(self) -> Iterator[None]:
        """For as long as one page is open."""
        self._pages += 1
        try:
            yield
        finally:
            self._pages, self._last_page_left = self._pages - 1, time.monotonic()
            asyncio.get_running_loop().call_later(self._kept_seconds + 1, self.expire)

    def add(self, event: Event) -> None:
        if isinstance(event, Update):
            if view := self.open.get(event.stream):
                view.add_update(event, is_drawn=self.is_watched)
            return
        self.history_changes += isinstance(event, Start | Decision | End)
        if isinstance(event, Start):
            # A replica that was given up for lost may come back with its streams.
            self.recent = [view for view in self.recent if view.start != event]
            self.open.pop(event.stream, None)
            self.open[event.stream] = StreamView(event)
        elif view := self.latest(event.stream):
            view.add(self._revised(event))
            if isinstance(event, End):
                recent = [self.open.pop(event.stream), *self.recent]
                self.recent = sorted(recent, key=_ended_at, reverse=True)[:_MOST_RECENT]
            elif isinstance(event, Status) and is_fault(event):
                others = [one for one in self.faults if (one.stream, one.code) != (event.stream, event.code)]
                self.faults = sorted([event, *others], key=published_at, reverse=True)[:_MOST_FAULTS]

    def latest(self, stream: str) -> StreamView | None:
        """Of those with that id."""
        return self.open.get(stream) or next((view for view in self.recent if view.start.stream == stream), None)

    def revise(self, revised: Revision) -> None:
        """It also applies to the events that were under way, and are yet to come."""
        self._revised = revised
        for view in self.streams:
            view.revise(revised)

    def list_voices(self, names: Iterable[str]) -> None:
        in_order = sorted(names, key=lambda name: name.encode().lower())  # As the store of voices lists them.
        self.voice_numbers = {name: number for number, name in enumerate(in_order)}
        self.voice_names = zlib.crc32("\n".join(in_order).encode())
        self.voice_changes += 1

    def erase(self, calls: Set[str | None]) -> None:
        """The faults and the ended streams of the calls with those keys."""
        self.recent = [view for view in self.recent if view.calls.isdisjoint(calls)]
        self.faults = [fault for fault in self.faults if fault.call not in calls]

    def expire(self) -> None:
        """Call it `kept_seconds` after each end. A timer may be a little early, hence the margin."""
        oldest = datetime.now(UTC) - timedelta(seconds=self._kept_seconds - 1)
        for view in self.recent:
            if _ended_at(view) <= oldest:
                view.expire()
        if not self.is_watched:
            self.recent = [view for view in self.recent if _ended_at(view) > oldest]
            self.faults = [one for one in self.faults if published_at(one) > oldest or one.stream in self.open]
            for view in self.streams:
                view.drop_moments()


def _ended_at(view: StreamView) -> datetime:
    return published_at(view.end or view.start)
