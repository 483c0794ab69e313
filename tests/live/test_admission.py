"""Who is let in, with the clock and the costs under the test's control."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from earmark import Settings
from earmark.engine.jobs import Purpose
from earmark.live import load, settings, timing
from earmark.live.progress import Cost, Progress
from tests.support.daemon import Daemon, metrics, patched, read_until, refusal

LISTEN = "/v1/listen?rate=8000&encoding=mulaw"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    for module in (load, timing):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def having_served(clock, purpose=Purpose.DECISION, cpu=0.1, waited=0, delay=0.01, feeds=()):
    """Twenty seconds of decisions that cost and waited so long, and of updates with that delay."""
    busy = load.Load(feeds, has_whisper=True)
    for _ in range(400):
        clock.now += 0.05
        costs = [Cost(Purpose.DECISION, cpu_seconds=0.1), Cost(purpose, cpu_seconds=cpu - 0.1)]
        busy.note(Progress(costs=costs), waited)
        busy.note_updates([delay])
        busy.note_decision()
    return busy


def admitted(clock, busy, calls, a_second, threads=2, open_already=0):
    """Of calls that come evenly, and stay."""
    streams = open_already
    for _ in range(calls):
        clock.now += 1 / a_second
        if busy.would_be_late(streams + 1, threads):
            busy.note_refusal()
        else:
            busy.note_arrival(streams := streams + 1, threads)
    return streams - open_already


def test_the_room_for_a_burst_follows_the_threads_and_the_measured_cost_of_a_decision(clock):
    def room(threads=2, **cost):
        return admitted(clock, having_served(clock, **cost), 999, 1e6, threads)

    assert room(threads=8) == pytest.approx(4 * room(), rel=0.1)
    assert room(cpu=0.2) == pytest.approx(room() / 2, rel=0.1)
    assert 0 < room(cpu=9) < room() / 4
    assert admitted(clock, load.Load((), has_whisper=False), 999, 1e6) > 5 * room()


def test_calls_are_let_in_no_faster_than_they_can_be_decided(clock):
    assert admitted(clock, having_served(clock), 60, 6) == 60
    crowd = admitted(clock, having_served(clock), 500, 100)
    assert 30 < crowd < 5 * 2 / 0.1


def test_calls_that_have_gone_leave_no_debt(clock):
    busy = having_served(clock)
    for _ in range(1000):
        assert admitted(clock, busy, 1, 500) == 1
    assert admitted(clock, busy, 60, 6) == 60


def test_open_calls_leave_less_room_for_new_ones(clock):
    few, many = (admitted(clock, having_served(clock), 500, 100, open_already=count) for count in (30, 90))
    assert 0 < many < few


@pytest.mark.parametrize("purpose", [Purpose.CHECK, Purpose.TRANSCRIPT])
def test_work_that_can_wait_takes_no_room(clock, purpose):
    assert admitted(clock, having_served(clock, purpose, cpu=2), 60, 6) == 60


@pytest.mark.parametrize("lateness", [{"waited": 0.3}, {"delay": 0.15}])
def test_nobody_is_let_in_while_the_open_calls_are_nearly_late(clock, lateness):
    busy = having_served(clock, **lateness)
    assert (busy.would_be_late(50, 8), busy.is_late) == (True, False)
    clock.now += 3
    assert not busy.would_be_late(50, 8)


def test_the_wait_that_gathers_a_batch_is_no_lateness(clock):
    busy = having_served(clock)
    for _ in range(200):
        clock.now += 0.06
        busy.note_updates([0.095, 0.06, 0.03])
    assert not busy.would_be_late(65, 2)


def test_an_overload_is_over_once_no_hop_waits(clock):
    busy = having_served(clock, delay=1, feeds=[call := SimpleNamespace(delay=1)])
    assert busy.is_late
    call.delay = 0
    assert not busy.is_late


@pytest.mark.parametrize(("cores", "workers", "expected"), [(2, None, 0), (8, None, 8), (8, 0, 0), (2, 3, 3)])
def test_there_is_a_worker_for_each_core_where_one_process_cannot_use_them(monkeypatch, cores, workers, expected):
    monkeypatch.setattr(settings, "usable_cores", lambda: cores)
    monkeypatch.setattr(settings.sys, "platform", "linux")
    assert Settings(workers=workers).worker_count == expected
    assert Settings(workers=workers, language={"provider": "CUDAExecutionProvider"}).worker_count == 0


def test_a_crowd_is_refused_at_once_unless_there_is_a_fixed_limit(classifier):
    slow_machine = "from earmark.live import load, runner\nload._WHISPER_SECONDS = 999"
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
