"""Drives the engine from the event loop, with the models on worker threads."""

import asyncio
import logging
import math
import time
from functools import partial
from weakref import WeakSet

from earmark.custom.model import UsersModels
from earmark.engine import Batch, Engine, Look, Stream, StreamSpec
from earmark.errors import StreamRefusedError
from earmark.events import Decision, End, Event, Update
from earmark.language.whisper import Scores, Whisper
from earmark.server import metrics
from earmark.server.feed import Feed
from earmark.server.hub import Hub
from earmark.server.lag import Lag
from earmark.server.workers import Workers
from earmark.settings import Settings
from earmark.speakers.roster import Roster
from earmark.telephony.parser import OUTBOUND
from earmark.units import HOPS_PER_SECOND
from earmark.vad.prompts import Prompts
from earmark.voice.model import VoiceModel

log = logging.getLogger(__name__)

_GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS = 0.0005, 0.03
_MOST_HOPS = 5
"""Of one stream in a batch, so that a recording does not hold calls up."""
_LOOK_NICENESS = 5
"""On a busy machine, updates come before looks."""
_LATE_UPDATE_SECONDS, _LATE_LOOK_SECONDS = 0.5, 3.0
_GRACE_SECONDS, _CHECK_SECONDS = 1.0, 0.25
_LONGEST_ID = 128


class Runner:
    def __init__(self, voice_model: VoiceModel, roster: Roster, settings: Settings, hub: Hub) -> None:
        self.voice_model, self.roster = voice_model, roster
        self.users_models, self.prompts = UsersModels.load(settings), Prompts.load(settings.decision.prompts)
        self.whisper: Whisper | None = None
        self._engine = Engine(voice_model, settings, roster, self.users_models.panel, self.prompts)
        self._settings, self._hub = settings, hub
        self._sensers = Workers("fast", max(1, settings.language.workers // 2))
        self._lookers = Workers("look", settings.language.workers, _LOOK_NICENESS)
        self._update_lag, self._look_lag = Lag(_LATE_UPDATE_SECONDS), Lag(_LATE_LOOK_SECONDS)
        self._tasks = asyncio.TaskGroup()
        self._feeds: dict[str, Feed] = {}
        self._deadlines: dict[str, asyncio.TimerHandle] = {}
        self._failed_in_sensing: WeakSet[Stream] = WeakSet()
        self._work = asyncio.Event()
        self._all_ended = asyncio.Event()
        self._is_draining = False
        self.call_ended_at = -math.inf
        streams = self._engine.streams.values()
        metrics.WAITING_HOPS.set_function(lambda: sum(stream.backlog for stream in streams))
        metrics.WAITING_LOOKS.set_function(lambda: sum(stream.judge.wanted is not None for stream in streams))
        metrics.OVERLOADED.set_function(lambda: self._is_overloaded)

    def open(self, spec: StreamSpec) -> Feed:
        """Raises `StreamRefusedError`, or `AudioError` for an impossible rate."""
        check_id(spec.id)
        self.check_room(0)
        inbound = partial(self.feed, spec.id.removesuffix(OUTBOUND) if spec.id.endswith(OUTBOUND) else "")
        feed = self._feeds[spec.id] = Feed(self._engine.open(spec), spec.rate, self._work.set, inbound)
        if self.whisper is None:
            feed.report("language-unavailable", "no language results until the model is loaded; see /readyz")
        self._watch_clocks(feed)
        self._publish()
        return feed

    def check_room(self, streams: int = 1) -> None:
        """Raises `StreamRefusedError` unless that many more can open."""
        if self._is_draining:
            raise StreamRefusedError("the daemon is stopping", "full")
        if self._is_overloaded:
            raise StreamRefusedError(f"the daemon is overloaded by the {len(self._feeds)} streams that it has", "full")
        self._publish()  # An `end` that is still unpublished holds on to its stream's id and place.
        self._engine.check_room(streams)

    def feed(self, name: str) -> Feed | None:
        return self._feeds.get(name)

    def forget(self, feed: Feed) -> None:
        """Have a stream decide afresh. Until it has, it has no decision."""
        self._publish()
        self._hub.open[feed.stream.id].decision = None
        feed.report("forgotten", "what was heard so far is set aside; a new decision will follow")
        feed.stream.forget()
        feed.asked_at, feed.idle_checks = time.monotonic(), 0
        self._deadlines[feed.stream.id].cancel()
        self._watch_clocks(feed)
        self._publish()  # Other replicas must know before the router asks them.

    def stream(self, name: str) -> Stream | None:
        """The open stream with that id."""
        return self._engine.streams.get(name)

    def use_whisper(self, whisper: Whisper) -> None:
        self.whisper = whisper
        for feed in self._feeds.values():
            feed.report("language-ready", "the language model is loaded")

    async def run(self) -> None:
        with self._sensers, self._lookers:
            async with self._tasks:
                while True:
                    await self._work.wait()
                    self._work.clear()
                    if self._sensers.idle and (batch := self._engine.next_batch(_MOST_HOPS, ahead=_MOST_HOPS)):
                        self._start_sensing(batch)
                    self._catch_up()
                    if (live := sum(not feed.stream.waits_for_looks for feed in self._feeds.values())) > 1:
                        # A moment's wait puts more calls' hops into one batch.
                        await asyncio.sleep(min(live * _GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS))

    def reconfigure(self, settings: Settings, prompts: Prompts | None) -> None:
        """New streams take all of them; open streams take the routes."""
        self._settings, self.prompts = settings, prompts
        self._engine.reconfigure(settings, prompts)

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
        return self._update_lag.is_too_long or self._look_lag.is_too_long

    def _catch_up(self) -> None:
        while self._start_looks() + (hops := self._engine.advance()):
            metrics.AUDIO_SECONDS.inc(hops / HOPS_PER_SECOND)
        self._publish()
        for feed in self._feeds.values():
            feed.notice_progress()

    def _start_sensing(self, batch: Batch) -> None:
        """A stream that has failed before is sensed apart, so that it cannot spoil another batch."""
        apart = [{stream: batch.pop(stream)} for stream in [*batch] if stream in self._failed_in_sensing]
        for part in filter(None, (batch, *apart)):
            self._tasks.create_task(self._sense(part, self._sensers.start(self._engine.sense, part)))

    async def _sense(self, batch: Batch, sensing: "asyncio.Future[Batch]") -> None:
        try:
            await sensing
        except Exception as error:
            if len(batch) > 1:
                log.exception("the voice models failed; each stream of that batch is tried by itself")
                for stream, hops in batch.items():
                    await self._sense({stream: hops}, self._sensers.start(self._engine.sense, {stream: hops}))
                return
            ((stream, hops),) = batch.items()
            if stream not in self._failed_in_sensing:
                log.exception("the voice models failed on %r", stream.id)
                self._failed_in_sensing.add(stream)
                stream.report("hearing-failed", f"a fault made some audio count as silence: {error}")
            for sensed in hops:
                sensed.speech, sensed.digests = 0, {}
        self._engine.deliver(batch)
        self._catch_up()
        self._work.set()

    def _start_looks(self) -> int:
        started = 0
        while self._lookers.idle and (look := self._engine.next_look()):
            started += 1
            if self.whisper is None:
                self._engine.finish(look, None)
                continue
            if not (look.stream.waits_for_looks or look.stream.judge.decider.has_decided):
                self._look_lag.note(look.waited_seconds)
            self._tasks.create_task(self._look(look, self._lookers.start(partial(_timed_look, self.whisper), look)))
        return started

    async def _look(self, look: Look, looking: "asyncio.Future[Scores]") -> None:
        scores = None
        try:
            scores = await looking
        except Exception as error:
            log.exception("a language look failed")
            look.stream.report("look-failed", f"a language look failed: {error}")
        self._engine.finish(look, scores)
        self._catch_up()
        self._work.set()

    def _publish(self) -> None:
        for event in self._engine.take_events():
            feed = self._feeds[event.stream]
            with feed.stream.contained():
                self._hub.publish(event)
                self._measure(event, feed)
            if feed.stream.has_ended:  # It may just have failed, and then has more to publish.
                self._work.set()
            if isinstance(event, End):
                self._feeds.pop(event.stream).notice_progress()
                if feed.is_call:
                    self.call_ended_at = time.monotonic()
                self._deadlines.pop(event.stream).cancel()
        metrics.STREAMS.set(len(self._feeds))
        metrics.LOOKS_SKIPPED.inc(self._engine.take_skipped_looks())
        if self._is_draining and not self._feeds:
            self._all_ended.set()

    def _measure(self, event: Event, feed: Feed) -> None:
        is_live = not feed.stream.waits_for_looks
        if isinstance(event, Update):
            delay = feed.take_delay()
            if is_live:
                metrics.UPDATE_DELAY.observe(delay)
                self._update_lag.note(delay)
        elif isinstance(event, Decision):
            asked_at, feed.asked_at = feed.asked_at, None
            if not feed.is_outbound:
                metrics.count_decision(event, self._settings)
                if is_live and asked_at is not None:
                    metrics.DECISION_SECONDS.observe(time.monotonic() - asked_at)

    def _watch_clocks(self, feed: Feed) -> None:
        """The engine counts time in samples, so it cannot know that they have stopped coming.

        A stall is counted in checks, so that our own delay is never taken for the caller's silence.
        """

        def check() -> None:
            if feed.asked_at is None:
                return
            self._watch_clocks(feed)
            if stream.backlog > stream.intake.awaiting_outbound or stream.judge.wanted:
                return
            stalled, feed.idle_checks = feed.idle_checks * _CHECK_SECONDS - _GRACE_SECONDS, feed.idle_checks + 1
            if time.monotonic() - feed.asked_at >= stream.clocks.settings.deadline_seconds + _GRACE_SECONDS:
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


def _timed_look(whisper: Whisper, look: Look) -> Scores:
    with metrics.LOOK_SECONDS.time():
        return whisper.score(look.excerpt)
