"""What gives way when the machine cannot keep up, and how the metrics show it."""

import asyncio
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from earmark import Settings
from earmark.engine.engine import Engine
from earmark.engine.stream import StreamSpec
from earmark.live import feed
from earmark.live.thread_pool import ThreadPool
from earmark.traits.model import VoiceModel
from tests.support.daemon import Daemon, listen, patched, read_until, refusal, wait_for
from tests.support.sounds import s16le, synthetic_english

LISTEN = "/v1/listen?rate=16000&encoding=s16le"
HOP_BYTES = 3200


def metrics(daemon):
    families = text_string_to_metric_families(daemon.http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1.0)
    for module in (feed, lag):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_one_stall_is_no_overload_but_lasting_delay_is_until_it_ends(clock):
    delay = lag.Lag(0.5)
    clock.now += 30
    for _ in range(1000):
        delay.note(30)
    assert not delay.is_too_long
    for _ in range(30):
        clock.now += 0.1
        delay.note(1)
    assert delay.is_too_long
    clock.now += 3
    assert not delay.is_too_long
    delay.note(0)
    assert not delay.is_too_long


@pytest.mark.parametrize(("stall", "is_recording"), [(0, True), (0.9, False)])
def test_a_call_that_catches_up_after_a_stall_is_still_live(clock, stall, is_recording):
    settings = Settings()
    stream = Engine(VoiceModel(settings.voice_model), settings).open(StreamSpec("call", 8000, "test"))
    call = feed.Feed(stream, 8000, lambda: None, lambda: None)
    asyncio.run(call.write(np.zeros(160, np.float32)))
    clock.now += stall
    asyncio.run(call.write(np.zeros(7200, np.float32)))
    assert stream.is_offline is is_recording


def test_a_worker_is_idle_as_soon_as_its_result_can_be_had():
    async def idle_before_and_after():
        with ThreadPool("test", 1) as workers:
            running = workers.start(threading.Event.wait, release := threading.Event())
            before = workers.idle
            release.set()
            while not running.done():  # noqa: ASYNC110 (an await of it would let its callbacks run first)
                await asyncio.sleep(0)
            return before, workers.idle

    assert asyncio.run(idle_before_and_after()) == (0, 1)


def test_with_slow_looks_open_calls_keep_their_updates_and_new_ones_are_refused(classifier, tmp_path):
    slow = f"""
import os, time
is_mended = lambda: os.path.exists({str(tmp_path / "mended")!r})
from earmark.language.whisper.model import Whisper
from earmark.server import runner
look, runner._LATE_LOOK_SECONDS = Whisper.look, 0.05
def slowly(*arguments):
    time.sleep(0 if is_mended() else 0.3)
    return look(*arguments)
Whisper.look = slowly
class LatchedLag(runner.Lag):
    was_too_long = False
    @property
    def is_too_long(self):
        self.was_too_long = super().is_too_long or (self.was_too_long and not is_mended())
        return self.was_too_long
runner.Lag = LatchedLag
"""
    audio = s16le(np.resize(synthetic_english(4), 60 * 16000))
    config = "[language]\nworkers = 1\n[decision]\nconfidence = 1\ndeadline_seconds = 99"
    with Daemon(command=patched(slow), config=config) as daemon, ExitStack() as stack:
        calls, hops = [stack.enter_context(daemon.connect(f"{LISTEN}&languages=de,nl")) for _ in range(8)], 0
        while not ((now := metrics(daemon))["earmark_overloaded",] and now["earmark_looks_skipped_total",]):
            assert hops < 600
            for call in calls:
                call.send(audio[hops * HOP_BYTES :][:HOP_BYTES])
            hops += 1
            time.sleep(0.1)
        assert now["earmark_waiting_looks",] > 1
        assert refusal(daemon, LISTEN) == (503, "the daemon is overloaded by the 8 streams that it has")
        (tmp_path / "mended").touch()
        for call in calls:
            call.send('{"type":"end"}')
        for call in calls:
            assert sum(event["type"] == "update" for event in read_until(call, "end")) == hops
        wait_for(lambda: not metrics(daemon)["earmark_overloaded",], "recovery")
        assert listen(daemon, [bytes(HOP_BYTES)])[-1]["time"] == 0.1

        after = metrics(daemon)
        assert after["earmark_update_delay_seconds_count",] == 8 * hops + 1
        assert after["earmark_decision_seconds_count",] == 9
        assert after["earmark_decisions_total", "none", "no-speech", "default"] == 1
        wait_for(
            lambda: not any(metrics(daemon)[f"earmark_waiting_{what}",] for what in ("hops", "events")), "the queues"
        )
