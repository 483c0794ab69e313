"""Drives the engine from the event loop, with language looks on worker threads."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from earmark.engine import Engine, Look, Stream, StreamSpec
from earmark.errors import StreamRefusedError
from earmark.events import End
from earmark.language.whisper import Scores, Whisper
from earmark.server import metrics
from earmark.server.feed import Feed
from earmark.server.hub import Hub
from earmark.settings import Settings
from earmark.speakers.roster import Roster
from earmark.units import HOPS_PER_SECOND
from earmark.voice.model import VoiceModel

log = logging.getLogger(__name__)

_GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS = 0.0005, 0.03
_DEADLINE_GRACE_SECONDS = 1.0
_LONGEST_ID = 128


class Runner:
    def __init__(self, voice_model: VoiceModel, roster: Roster, settings: Settings, hub: Hub) -> None:
        self.voice_model, self.roster = voice_model, roster
        self._engine = Engine(voice_model, settings, roster)
        self._settings, self._hub = settings, hub
        self._whisper: Whisper | None = None
        self._workers = ThreadPoolExecutor(settings.language.workers, "look")
        self._idle_workers = settings.language.workers
        self._feeds: dict[str, Feed] = {}
        self._deadlines: dict[str, asyncio.TimerHandle] = {}
        self._work = asyncio.Event()
        self._all_ended = asyncio.Event()
        self._is_draining = False

    def open(self, spec: StreamSpec) -> Feed:
        """Raises `StreamRefusedError`, or `AudioError` for an impossible rate."""
        check_id(spec.id)
        self.check_room(0)
        feed = self._feeds[spec.id] = Feed(self._engine.open(spec), spec.rate, self._work.set)
        if self._whisper is None:
            feed.report("language-unavailable", "no language results until the model is loaded; see /readyz")
        self._watch_deadline(feed, self._settings.decision.deadline_seconds + _DEADLINE_GRACE_SECONDS)
        self._publish()
        return feed

    def check_room(self, streams: int = 1) -> None:
        """Raises `StreamRefusedError` unless that many more can open."""
        if self._is_draining:
            raise StreamRefusedError("the daemon is stopping", "full")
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
        self._deadlines[feed.stream.id].cancel()
        self._watch_deadline(feed, self._settings.decision.deadline_seconds + _DEADLINE_GRACE_SECONDS)

    def stream(self, name: str) -> Stream | None:
        """The open stream with that id."""
        return self._engine.streams.get(name)

    def use_whisper(self, whisper: Whisper) -> None:
        self._whisper = whisper
        for feed in self._feeds.values():
            feed.report("language-ready", "the language model is loaded")

    async def run(self) -> None:
        with self._workers:
            while True:
                await self._work.wait()
                self._work.clear()
                if hops := self._engine.step():
                    metrics.AUDIO_SECONDS.inc(hops / HOPS_PER_SECOND)
                self._start_looks()
                self._publish()
                for feed in self._feeds.values():
                    feed.notice_progress()
                if any(stream.has_hop for stream in self._engine.streams.values()):
                    self._work.set()
                    await asyncio.sleep(0)
                elif len(self._feeds) > 1:
                    # A moment's wait puts more streams' hops into one batch.
                    await asyncio.sleep(min(len(self._feeds) * _GATHER_SECONDS_A_STREAM, _LONGEST_GATHER_SECONDS))

    def reconfigure(self, settings: Settings) -> None:
        """New streams take all of them; open streams take the routes."""
        self._settings = self._engine._settings = settings
        for stream in self._engine.streams.values():
            stream._settings = settings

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

    def _start_looks(self) -> None:
        while self._idle_workers and (look := self._engine.next_look()):
            if self._whisper is None:
                self._engine.finish(look, None)
                continue
            self._idle_workers -= 1
            running = asyncio.get_running_loop().run_in_executor(self._workers, _timed_look, self._whisper, look)
            running.add_done_callback(partial(self._finish_look, look))

    def _finish_look(self, look: Look, done: "asyncio.Future[Scores]") -> None:
        self._idle_workers += 1
        if error := done.exception():
            log.error("a language look failed", exc_info=error)
            look.stream.report("look-failed", f"a language look failed: {error}")
        self._engine.finish(look, None if error else done.result())
        self._work.set()

    def _publish(self) -> None:
        for event in self._engine.take_events():
            self._hub.publish(event)
            if isinstance(event, End):
                del self._feeds[event.stream]
                self._deadlines.pop(event.stream).cancel()
        metrics.STREAMS.set(len(self._feeds))
        metrics.LOOKS_SKIPPED.inc(self._engine.take_skipped_looks())
        if self._is_draining and not self._feeds:
            self._all_ended.set()

    def _watch_deadline(self, feed: Feed, seconds: float) -> None:
        """The engine counts time in samples, so it cannot know that they have stopped coming."""

        def check() -> None:
            if feed.stream.intake.whole_hops > 0:
                self._watch_deadline(feed, _DEADLINE_GRACE_SECONDS)
            elif not feed.stream.judge.decider.has_decided:
                feed.stream.expire()
                self._work.set()

        self._deadlines[feed.stream.id] = asyncio.get_running_loop().call_later(seconds, check)


def check_id(stream: str) -> None:
    if not 0 < len(stream) <= _LONGEST_ID or "/" in stream or not stream.isprintable():
        raise StreamRefusedError(f"a stream id is 1 to {_LONGEST_ID} printable characters without '/'", "bad-id")


def _timed_look(whisper: Whisper, look: Look) -> Scores:
    with metrics.LOOK_SECONDS.time():
        return whisper.look(look.samples)
