"""The daemon's live streams: admits each, gives it to a driver, and publishes its events."""

import asyncio
import logging
import math
import time
from dataclasses import replace
from datetime import UTC, datetime

from earmark.common.calls import KeyClock, Leg
from earmark.common.cores import usable_cores
from earmark.common.units import HOPS_PER_SECOND
from earmark.engine.engine import Engine
from earmark.engine.loaders import can_listen
from earmark.engine.models import LinePrompts, Models
from earmark.engine.outbox import last_events, stamp
from earmark.engine.stream import StreamSpec
from earmark.errors import StreamRefusedError
from earmark.events import FORGOTTEN, Decision, End, Event, Start, Status, Update
from earmark.language.model import LanguageModel
from earmark.live.driver import Driver, DriverHandle
from earmark.live.feed import Feed
from earmark.live.load import Load
from earmark.live.progress import Progress
from earmark.live.session import Session
from earmark.live.settings import CORES_A_PROCESS, LiveSettings
from earmark.monitoring import metrics
from earmark.publish.hub import Hub

log = logging.getLogger(__name__)

_LONGEST_ID = 128
_ANSWER_SECONDS = 0.5
_FEW_STREAMS = 2
"""A microphone and the demo."""


class Runner:
    def __init__(self, models: Models, settings: LiveSettings, hub: Hub) -> None:
        self.models, self.settings, self.hub = models, settings, hub
        self.driver = Driver(Engine(models, settings, time.monotonic), settings.language.workers, self.deliver)
        """In this process. It also takes the calls while there are no `workers`."""
        self.workers: list[DriverHandle] = []
        self.has_had_many, self.has_had_candidates = asyncio.Event(), asyncio.Event()
        self.has_had_transcripts, self.has_tried_transcriber = asyncio.Event(), asyncio.Event()
        self.keys, self.call_ended_at = KeyClock(), -math.inf
        self._stream_limit = settings.stream_limit
        self._feeds: dict[str, Feed] = {}
        self._legs: dict[str, dict[Leg, Feed]] = {}
        """The same, by their calls' ids."""
        self._load, self._cores = Load(self._feeds.values(), has_whisper=can_listen(settings)), usable_cores()
        self._delays: list[float] = []
        self._queue_delays: dict[DriverHandle | None, float] = {}
        self._all_ended = asyncio.Event()
        self._is_draining = False
        metrics.STREAMS.set_function(lambda: len(self._feeds))
        metrics.WAITING_HOPS.set_function(lambda: sum(feed.backlog for feed in self._feeds.values()))
        metrics.OVERLOADED.set_function(lambda: self._load.is_late or self._would_be_late(1))

    def open(self, spec: StreamSpec, *, is_own: bool = True) -> Feed:
        """Raises `StreamRefusedError`, or `AudioError` for an impossible rate.

        The daemon's own sources stay in its process, as they cannot call again. Others need `check_room` first.
        """
        check_id(spec.id)
        self.driver.flush()  # An `end` that is still unpublished holds on to its stream's id and place.
        if spec.id in self._feeds:
            raise StreamRefusedError.taken(spec.id)
        self._check_limits(1)
        spec, driver = replace(spec, call=spec.call or spec.id), self.driver if is_own else self._least_busy()
        other = next(iter(self._legs.get(spec.call, {}).values()), None)
        if other and not spec.is_caller:  # What may not be inferred of a call may not be of its other leg.
            spec = replace(spec, line=spec.line or other.spec.line, results=spec.results or other.spec.results)
        feed = Feed(spec, driver, self._session_for(spec, other))  # It checks the rate, which a worker cannot refuse.
        driver.tell(Driver.open, spec)
        self._feeds[spec.id] = feed
        self._pair(spec, feed)
        if spec.is_caller:
            self._load.note_arrival(len(self._feeds), self._threads)
        start = spec.start(self.settings)
        self._publish(start, feed)  # A worker's own would come too late for whoever asks next.
        if self.models.language is None:
            feed.report("language-unavailable", "no language results until the model is loaded; see /readyz")
        if start.candidates:
            self.has_had_candidates.set()
        if spec.transcribe or self.settings.on_line(spec.line).transcript.enabled:
            self.has_had_transcripts.set()
        if len(self._feeds) > _FEW_STREAMS:
            self.has_had_many.set()
        self.driver.flush()
        return feed

    def check_room(self, streams: int = 1, *, is_arriving: bool = False) -> None:
        """Raises `StreamRefusedError` unless that many more can be served on time."""
        self.driver.flush()
        self._check_limits(streams)
        if self._would_be_late(streams):
            if is_arriving:  # And not merely asked about.
                self._load.note_refusal()
            cause = f"the daemon could not serve more than its {len(self._feeds)} streams on time"
            raise StreamRefusedError(f"{cause}; max_streams sets a fixed limit instead", "full")

    def feed(self, name: str) -> Feed | None:
        """Of the open stream with that id."""
        return self._feeds.get(name)

    def default_route(self, feed: Feed) -> str:
        return self.settings.for_call(feed.spec.line, feed.spec.decision).decision.default_route

    def use_language_model(self, model: LanguageModel) -> None:
        self.models.language = model
        for feed in self._feeds.values():
            feed.report("language-ready", "the language model is loaded")

    def reconfigure(self, settings: LiveSettings, prompts: LinePrompts) -> None:
        self.settings, self._stream_limit = settings, settings.stream_limit
        for driver in (self.driver, *self.workers):
            driver.tell(Driver.reconfigure, settings, prompts)

    async def share_voices(self) -> None:
        """Have the workers read the enrolled voices again."""
        await asyncio.gather(*(worker.ask(Driver.refresh_voices) for worker in self.workers))

    async def waiting_windows(self) -> int:
        """A worker that hangs is left out."""
        asked = (asyncio.wait_for(driver.ask(Driver.waiting_windows), _ANSWER_SECONDS) for driver in self.workers)
        counts = await asyncio.gather(*asked, return_exceptions=True)
        return await self.driver.waiting_windows() + sum(count for count in counts if isinstance(count, int))

    def deliver(self, progress: Progress, worker: DriverHandle | None = None) -> None:
        self._queue_delays[worker] = progress.queue_delay
        self._load.note(progress, max(self._queue_delays.values()))
        for hop in progress.hops:
            for tap in self._feeds[hop.stream].taps:
                tap(hop.number, hop.samples)
        for event in progress.events:
            if not isinstance(event, Start):
                self._publish(event, self._feeds[event.stream])
        self._load.note_updates(self._delays)
        self._delays.clear()
        metrics.AUDIO_SECONDS.inc(sum(isinstance(event, Update) for event in progress.events) / HOPS_PER_SECOND)

    def abandon(self, worker: DriverHandle) -> None:
        """End the streams of a worker that has died."""
        self._queue_delays.pop(worker, None)
        for feed in [feed for feed in self._feeds.values() if feed.driver is worker]:
            state = self.hub.open[feed.id]
            cause = Status(code="worker-died", message="the process that was analysing this stream has died")
            route = self.default_route(feed)
            now = max(event.time for event in state.latest() if event)
            for event in last_events(cause, state.update, is_decided=bool(state.decision), route=route):
                stamp(event, state.start, feed.next_seq, now)
                self._publish(event, feed)

    def stop_admitting(self) -> None:
        self._is_draining = True

    async def until_idle(self) -> None:
        """After `stop_admitting`: until the last stream's `end` is published."""
        if self._feeds:
            await self._all_ended.wait()

    async def drain(self) -> None:
        """Close every stream, and wait for its `end`."""
        self.stop_admitting()
        for feed in list(self._feeds.values()):
            feed.close()
        await self.until_idle()

    def _session_for(self, spec: StreamSpec, other: Feed | None) -> Session:
        """Legs may connect apart, in either order. A second caller with the id is another call."""
        if other and not (spec.is_caller and other.session.has_had_caller):
            return other.session
        return Session(self.keys.next_key(datetime.now(UTC)))

    def _pair(self, spec: StreamSpec, feed: Feed | None) -> None:
        """A leg has opened, or ended. An outbound one that outlasts its call also serves the next with that id."""
        legs = {leg: one for leg, one in (self._legs.pop(spec.call, {}) | {spec.leg: feed}).items() if one}
        if outbound := legs.get(Leg.OUTBOUND):
            outbound.inbound = legs.get(Leg.INBOUND)
        if legs:
            self._legs[spec.call] = legs

    def _check_limits(self, streams: int) -> None:
        if self._is_draining:
            raise StreamRefusedError("the daemon is stopping", "full")
        if self._load.is_late:
            raise StreamRefusedError(f"the daemon is overloaded by the {len(self._feeds)} streams that it has", "full")
        if len(self._feeds) + streams > self._stream_limit:
            raise StreamRefusedError(f"the limit of {self._stream_limit} streams (max_streams) is reached", "full")

    def _would_be_late(self, streams: int) -> bool:
        """Whoever sets `max_streams` knows what the machine carries."""
        return not self.settings.max_streams and self._load.would_be_late(len(self._feeds) + streams, self._threads)

    @property
    def _threads(self) -> int:
        return min(self._cores, self.settings.language.workers, CORES_A_PROCESS * max(1, len(self.workers)))

    def _least_busy(self) -> DriverHandle:
        """First decisions are what a worker is likeliest to be late with."""
        loads = dict.fromkeys(self.workers, (0, 0))
        for feed in self._feeds.values():
            if load := loads.get(feed.driver):
                loads[feed.driver] = load[0] + (feed.asked_at is not None), load[1] + 1
        return min(loads, key=loads.__getitem__, default=self.driver)

    def _publish(self, event: Event, feed: Feed) -> None:
        event.call = feed.session.key
        try:
            if isinstance(event, Status) and event.code == FORGOTTEN:
                self.hub.open[feed.id].decision = None
            self.hub.publish(event)
            self._measure(event, feed, feed.notice(event))
        except Exception:
            log.exception("the stream %r failed", feed.id)
            feed.driver.tell(Driver.abort, feed.id)
        if isinstance(event, End):
            self._retire(self._feeds.pop(feed.id))

    def _measure(self, event: Event, feed: Feed, wait: float | None) -> None:
        if isinstance(event, Decision) and feed.spec.is_caller:
            metrics.count_decision(event, self.settings.on_line(event.line))
        if wait is None or feed.is_recording:
            return
        if isinstance(event, Update):
            self._delays.append(wait)
        elif feed.spec.is_caller:
            metrics.DECISION_SECONDS.labels(feed.spec.line or "").observe(wait)
            if isinstance(event, Decision) and event.speech_seconds:  # Silent calls say nothing of a talker's cost.
                self._load.note_decision()

    def _retire(self, feed: Feed) -> None:
        feed.release()
        self._pair(feed.spec, None)
        if feed.session.is_replaced:
            self.hub.supersede(feed.id)
        if feed.session.is_from_switch:
            self.call_ended_at = time.monotonic()
        if self._is_draining and not self._feeds:
            self._all_ended.set()


def check_id(stream: str) -> None:
    if not 0 < len(stream) <= _LONGEST_ID or "/" in stream or not stream.isprintable():
        raise StreamRefusedError(f"a stream id is 1 to {_LONGEST_ID} printable characters without '/'", "bad-id")
