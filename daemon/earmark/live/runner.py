"""Runs the engine on the event loop: admits streams, publishes their events, and keeps the wall clock."""

import asyncio
import math
import time
from dataclasses import replace
from functools import partial

from earmark.common.units import HOPS_PER_SECOND
from earmark.engine.engine import Engine
from earmark.engine.stream import Stream, StreamSpec
from earmark.errors import StreamRefusedError
from earmark.events import Decision, End, Event, Update
from earmark.language.model import LanguageModel
from earmark.live.feed import Feed
from earmark.live.thread_pool import FAST, LATER, SLOW, TRANSCRIPT, ThreadPool
from earmark.live.timing import Lag
from earmark.monitoring import metrics
from earmark.publish.hub import Hub
from earmark.telephony.parser import OUTBOUND

_GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS = 0.003, 0.06
_MOST_HOPS = 5
"""Of one stream in a batch, so that a recording does not hold calls up."""
_LATE_UPDATE_SECONDS, _LATE_SCORING_SECONDS = 0.5, 3.0
"""Beyond these, open calls suffer, so new ones are refused."""
_GRACE_SECONDS, _CHECK_SECONDS = 1.0, 0.25
"""A gap shorter than the grace is the network's jitter, and not the caller's silence."""
_PHRASE_CHECKS = 3
"""So many without audio are as long as the pause that ends a phrase."""
_LONGEST_ID = 128


class Runner:
    def __init__(self, engine: Engine, hub: Hub) -> None:
        self.engine, self.hub, self.models = engine, hub, engine.models
        self._tasks, threads = asyncio.TaskGroup(), engine.settings.language.workers
        self._fast = ThreadPool(FAST, max(1, threads // 2), self._tasks, self._after_job)
        self._slow = ThreadPool(SLOW, threads, self._tasks, self._after_job)
        # A look cannot be interrupted, but the system sets a whole thread aside for a more urgent one.
        self._later = ThreadPool(LATER, threads, self._tasks, self._after_job)
        self._transcribing = ThreadPool(TRANSCRIPT, max(1, threads // 2), self._tasks, self._after_job)
        self._update_lag, self._scoring_lag = Lag(_LATE_UPDATE_SECONDS), Lag(_LATE_SCORING_SECONDS)
        self._feeds: dict[str, Feed] = {}
        self._deadlines: dict[str, asyncio.TimerHandle] = {}
        self._work = asyncio.Event()
        self._all_ended = asyncio.Event()
        self._is_draining = False
        self.call_ended_at = -math.inf
        streams = self.engine.streams.values()
        metrics.WAITING_HOPS.set_function(lambda: sum(stream.backlog for stream in streams))
        metrics.WAITING_WINDOWS.set_function(lambda: sum(stream.slow_path.wanted is not None for stream in streams))
        metrics.OVERLOADED.set_function(lambda: self._is_overloaded)

    def open(self, spec: StreamSpec) -> Feed:
        """Raises `StreamRefusedError`, or `AudioError` for an impossible rate."""
        check_id(spec.id)
        self.check_room(0)
        spec = replace(spec, is_caller=not spec.id.endswith(OUTBOUND))
        inbound = partial(self.feed, spec.id.removesuffix(OUTBOUND) if spec.id.endswith(OUTBOUND) else "")
        feed = self._feeds[spec.id] = Feed(self.engine.open(spec), spec.rate, self._work.set, inbound)
        if self.models.language is None:
            feed.report("language-unavailable", "no language results until the model is loaded; see /readyz")
        self._watch_timeouts(feed)
        self._publish()
        return feed

    def check_room(self, streams: int = 1) -> None:
        """Raises `StreamRefusedError` unless that many more can open."""
        if self._is_draining:
            raise StreamRefusedError("the daemon is stopping", "full")
        if self._is_overloaded:
            raise StreamRefusedError(f"the daemon is overloaded by the {len(self._feeds)} streams that it has", "full")
        self._publish()  # An `end` that is still unpublished holds on to its stream's id and place.
        self.engine.check_room(streams)

    def feed(self, name: str) -> Feed | None:
        return self._feeds.get(name)

    def forget(self, feed: Feed) -> None:
        """Have a stream decide afresh. Until it has, it has no decision."""
        self._publish()
        self.hub.open[feed.stream.id].decision = None
        feed.report("forgotten", "what was heard so far is set aside; a new decision will follow")
        feed.forget()
        self._deadlines[feed.stream.id].cancel()
        self._watch_timeouts(feed)
        self._publish()  # Other replicas must know before the router asks them.

    def stream(self, name: str) -> Stream | None:
        """The open stream with that id."""
        return self.engine.streams.get(name)

    def use_language_model(self, model: LanguageModel) -> None:
        self.models.language = model
        for feed in self._feeds.values():
            feed.report("language-ready", "the language model is loaded")

    async def run(self) -> None:
        with self._fast.executor, self._slow.executor, self._later.executor, self._transcribing.executor:
            async with self._tasks:
                while True:
                    await self._work.wait()
                    self._work.clear()
                    if self._fast.idle:
                        self.engine.start_batch(self._fast, _MOST_HOPS, ahead=_MOST_HOPS)
                    self._catch_up()
                    if (live := sum(not feed.stream.is_offline for feed in self._feeds.values())) > 1:
                        # A moment's wait puts more calls' hops into one batch.
                        await asyncio.sleep(min(live * _GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS))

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

    @property
    def _is_overloaded(self) -> bool:
        return self._update_lag.is_too_long or self._scoring_lag.is_too_long

    def _after_job(self) -> None:
        self._catch_up()
        self._work.set()

    def _catch_up(self) -> None:
        while True:
            for waited in self.engine.start_scoring(self._slow, urgent=True).values():
                self._scoring_lag.note(waited)
            self.engine.start_scoring(self._later, urgent=False)
            self.engine.start_transcribing(self._transcribing)
            if not (hops := self.engine.advance()):
                break
            metrics.AUDIO_SECONDS.inc(hops / HOPS_PER_SECOND)
        self._publish()
        for feed in self._feeds.values():
            feed.notice_progress()

    def _publish(self) -> None:
        for event in self.engine.take_events():
            feed = self._feeds[event.stream]
            with feed.stream.contained():
                self.hub.publish(event)
                self._measure(event, feed)
            if feed.stream.has_ended:  # It may just have failed, and then has more to publish.
                self._work.set()
            if isinstance(event, End):
                self._feeds.pop(event.stream).notice_progress()
                if feed.is_call:
                    self.call_ended_at = time.monotonic()
                self._deadlines.pop(event.stream).cancel()
        metrics.STREAMS.set(len(self._feeds))
        metrics.WINDOWS_SKIPPED.inc(self.engine.take_skipped())
        if self._is_draining and not self._feeds:
            self._all_ended.set()

    def _measure(self, event: Event, feed: Feed) -> None:
        is_live = not feed.stream.is_offline
        if isinstance(event, Update):
            delay = feed.take_delay()
            if is_live:
                metrics.UPDATE_DELAY.observe(delay)
                self._update_lag.note(delay)
        elif isinstance(event, Decision):
            asked_at, feed.asked_at = feed.asked_at, None
            if not feed.is_outbound:
                metrics.count_decision(event, self.engine.settings)
                if is_live and asked_at is not None:
                    metrics.DECISION_SECONDS.observe(time.monotonic() - asked_at)

    def _watch_timeouts(self, feed: Feed) -> None:
        """The engine counts time in samples, so it cannot know that they have stopped coming.

        A stall is counted in checks, so that our own delay is never taken for the caller's silence.
        """

        def check() -> None:
            if feed.asked_at is None and not stream.transcripts:
                return
            self._watch_timeouts(feed)
            if stream.backlog > stream.input.awaiting_outbound or stream.slow_path.wanted:
                return
            stalled, feed.idle_checks = feed.idle_checks * _CHECK_SECONDS - _GRACE_SECONDS, feed.idle_checks + 1
            if feed.idle_checks == _PHRASE_CHECKS:
                stream.end_phrase()
                self._work.set()
            if feed.asked_at is None:
                return
            if time.monotonic() - feed.asked_at >= stream.endpointer.settings.deadline_seconds + _GRACE_SECONDS:
                stream.expire()
            elif stalled > 0:
                stream.stall(stalled)
            else:
                return
            self._work.set()

        stream = feed.stream
        self._deadlines[stream.id] = asyncio.get_running_loop().call_later(_CHECK_SECONDS, check)


def check_id(stream: str) -> None:
    if not 0 < len(stream) <= _LONGEST_ID or "/" in stream or not stream.isprintable():
        raise StreamRefusedError(f"a stream id is 1 to {_LONGEST_ID} printable characters without '/'", "bad-id")
