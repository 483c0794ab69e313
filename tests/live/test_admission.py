"""Who is let in, with the clock and the costs under the test's control."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from earmark import Settings
from earmark.live import load, settings, timing
from earmark.live.progress import Job, Progress
from earmark.live.thread_pool import FAST, SLOW, TRANSCRIPT
from tests.support.daemon import Daemon, metrics, patched, read_until, refusal

LISTEN = "/v1/listen?rate=8000&encoding=mulaw"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, cpu=0.0)
    for module in (load, timing):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: clock.cpu))
    return clock


def caller(clock, *, is_decided=False):
    return SimpleNamespace(asked_at=None if is_decided else clock.now, spoke_at=clock.now)


def room(busy, feeds=(), cores=2):
    """For how many new callers at once."""
    return next(more for more in range(1, 999) if busy.would_be_late(feeds, more, cores)) - 1


def test_the_room_follows_the_cores_and_the_measured_cost_of_a_look(clock):
    busy = load.Load(has_whisper=True)
    usual = room(busy)
    assert (usual, room(busy, cores=8)) == (18, 72)
    assert room(load.Load(has_whisper=False)) > 5 * usual
    busy.note(Progress(jobs=[Job(SLOW, 0.2, 0.2)] * 1000))
    assert room(busy) == usual // 2
    busy.note(Progress(jobs=[Job(SLOW, 9, 9)] * 1000))
    assert room(busy) == 4


def test_a_caller_holds_a_place_until_decided_or_silent(clock):
    busy = load.Load(has_whisper=True)
    waiting = [caller(clock) for _ in range(10)]
    assert (room(busy, waiting), room(busy, [caller(clock, is_decided=True)] * 10)) == (8, 18)
    clock.now += 4
    waiting[0].spoke_at = clock.now
    assert room(busy, waiting) == 17


@pytest.mark.parametrize(("path", "is_live", "expected"), [(FAST, True, 8), (FAST, False, 18), (TRANSCRIPT, True, 18)])
def test_live_audio_takes_room_and_recordings_and_transcripts_take_none(clock, path, is_live, expected):
    busy = load.Load(has_whisper=True)
    for _ in range(100):
        clock.now += 0.1
        busy.note(Progress(jobs=[Job(path, 0.1, 0.1)]))
        busy.note_update(0.01, is_live=is_live)
    assert room(busy) == expected


def test_a_busy_event_loop_refuses_however_many_cores_are_idle(clock):
    busy = load.Load(has_whisper=True)
    for _ in range(100):
        clock.now, clock.cpu = clock.now + 0.1, clock.cpu + 0.08
        busy.note(Progress())
        busy.note_update(0.01, is_live=True)
    assert room(busy, [caller(clock, is_decided=True)] * 200, cores=32) == 0


def test_the_limit_is_lower_for_a_while_after_a_refusal(clock):
    busy = load.Load(has_whisper=True)
    busy.note_refusal()
    assert room(busy) == 10
    clock.now += 3
    assert room(busy) == 18


@pytest.mark.parametrize(("cores", "workers", "expected"), [(2, None, 0), (8, None, 8), (8, 0, 0), (2, 3, 3)])
def test_there_is_a_worker_for_each_core_where_one_process_cannot_use_them(monkeypatch, cores, workers, expected):
    monkeypatch.setattr(settings, "usable_cores", lambda: cores)
    monkeypatch.setattr(settings.sys, "platform", "linux")
    assert Settings(workers=workers).worker_count == expected
    assert Settings(workers=workers, language={"provider": "CUDAExecutionProvider"}).worker_count == 0


def test_a_crowd_is_refused_at_once_unless_there_is_a_fixed_limit(classifier):
    slow_machine = "from earmark.live import load, runner\nload._WHISPER_JOB_SECONDS = load._SILENT_SECONDS = 999"
    config = "[decision]\ndeadline_seconds = 200\nno_speech_seconds = 200\n"
    command = patched(f"{slow_machine}\nrunner.usable_cores = lambda: 1")
    with Daemon(command=command, config=config) as daemon, ExitStack() as stack:
        for _ in range(2):
            read_until(stack.enter_context(daemon.connect(LISTEN)), "start")
        status, cause = refusal(daemon, LISTEN)
        assert (status, "on time" in cause, metrics(daemon)["earmark_overloaded",]) == (503, True, 1)
        assert daemon.http.post("/v1/rtp").status_code == 503
        assert daemon.http.get("/v1/streams/refused/decision?wait=100&format=text").text == "default"
        daemon.reload(f"max_streams = 3\n{config}")
        read_until(stack.enter_context(daemon.connect(LISTEN)), "start")
        assert refusal(daemon, LISTEN) == (503, "the limit of 3 streams (max_streams) is reached")


def test_what_an_idle_hour_has_cost_takes_no_room_from_the_next_burst(clock):
    busy = load.Load(has_whisper=True)
    clock.now, clock.cpu = clock.now + 3600, clock.cpu + 20
    busy.note(Progress(loop_seconds=(10, 3600)))
    busy.note_update(0.01, is_live=True)
    assert room(busy) == 18
