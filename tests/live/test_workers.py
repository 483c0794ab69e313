"""To clients, a daemon with worker processes is one daemon."""

import json
import os
import signal
import sys
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from tests.support.daemon import (
    PATIENCE,
    SECOND_OPINION,
    Daemon,
    listen,
    metrics,
    patched,
    read_until,
    refusal,
    wait_for,
)
from tests.support.events import assert_same, lasting
from tests.support.sounds import encode, s16le, synthetic_english
from tests.telephony.callers import outline

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")

LISTEN = "/v1/listen?rate=16000&encoding=s16le"
CONFIG = """
workers = 2
languages = ["en", "fr"]
[decision]
deadline_seconds = 200
no_speech_seconds = 200
default_route = "reception"
"""
SPEECH = s16le(synthetic_english(3))


def workers(daemon, count=2):
    wait_for(lambda: metrics(daemon)["earmark_workers",] == count, "the workers")
    return [worker for server in psutil.Process(daemon.process.pid).children() for worker in server.children()]


@pytest.fixture(scope="module")
def daemon(classifier):
    with Daemon(config=CONFIG) as daemon:
        workers(daemon)
        yield daemon


def begin(stack, daemon, name, audio=bytes(3200)):
    call = stack.enter_context(daemon.connect(f"{LISTEN}&stream={name}"))
    call.send(audio)
    return call, read_until(call, "update")


def test_the_events_are_those_of_one_process_and_the_metrics_cover_the_workers(daemon):
    with Daemon(config=CONFIG.replace("workers = 2", "workers = 0")) as alone:
        expected = listen(alone, [SPEECH], "rate=16000&encoding=s16le&stream=same")
        assert not psutil.Process(alone.process.pid).children()
    before = metrics(daemon)
    events = listen(daemon, [SPEECH], "rate=16000&encoding=s16le&stream=same")
    assert_same(lasting(events), lasting(expected))
    assert [event["seq"] for event in events] == [*range(len(expected))]
    after = metrics(daemon)
    assert after["earmark_audio_seconds_total",] - before["earmark_audio_seconds_total",] == pytest.approx(3)
    assert after["earmark_look_seconds_count",] > before["earmark_look_seconds_count",]
    assert min(after["earmark_worker_cpu_seconds_total",], after["earmark_worker_memory_bytes",]) > 0


def test_an_impossible_rate_is_refused_before_it_reaches_a_worker(daemon):
    deaths = metrics(daemon)["earmark_worker_deaths_total",]
    assert refusal(daemon, "/v1/listen?rate=1&encoding=s16le")[0] == 400
    assert listen(daemon, [SPEECH], "rate=16000&encoding=s16le")[-1]["results"]["language"]["top"] == "en"
    assert metrics(daemon)["earmark_worker_deaths_total",] == deaths


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_dies_or_hangs_takes_only_its_own_calls_and_is_replaced(daemon, fault):
    victim, _ = workers(daemon)
    deaths = metrics(daemon)["earmark_worker_deaths_total",]
    with ExitStack() as stack:
        calls = dict(begin(stack, daemon, name) for name in "ab")
        victim.send_signal(fault)
        wait_for(lambda: metrics(daemon)["earmark_worker_deaths_total",] == deaths + 1, "its death")
        (spared,) = (name for name in "ab" if not daemon.http.get(f"/v1/streams/{name}").json()["end"])
        for name, (call, events) in zip("ab", calls.items(), strict=True):
            if name == spared:
                call.send(SPEECH)
                call.send('{"type":"end"}')
            events += read_until(call, "end")
            assert [event["seq"] for event in events] == [*range(len(events))]
            route = daemon.http.get(f"/v1/streams/{name}/decision?format=text").text
            assert (route, "worker-died" in outline(events)) == (
                ("en", False) if name == spared else ("reception", True)
            )
    assert victim not in workers(daemon)
    assert daemon.http.get("/v1/status").json()["parts"]["workers"]["state"] == "ok"


def test_voices_and_settings_reach_every_worker_and_its_successor(daemon, tmp_path):
    def heard():
        with ExitStack() as stack:
            calls = [stack.enter_context(daemon.connect(LISTEN)) for _ in range(2)]
            for call in calls:
                call.send(SPEECH)
                call.send('{"type":"end"}')
            events = [event for call in calls for event in read_until(call, "end")]
        return {(e["route"], e["results"]["speaker"]["top"]) for e in events if e["type"] == "decision"}

    recording = encode(np.tile(synthetic_english(3), 3), tmp_path / "voice.wav").read_bytes()
    daemon.http.post("/v1/speakers/Ada", content=recording).raise_for_status()
    daemon.reload(f'{CONFIG}[[routes]]\nname = "sales"\nlanguage = "en"\n')
    assert heard() == {("sales", "Ada")}
    old = workers(daemon)
    for worker in old:
        worker.kill()
    wait_for(lambda: not any(map(psutil.Process.is_running, old)) and len(workers(daemon)) == 2, "new workers")
    assert heard() == {("sales", "Ada")}
    daemon.http.delete("/v1/speakers/Ada").raise_for_status()
    daemon.reload(CONFIG)
    assert heard() == {("en", "unknown-1")}


def test_a_workers_stream_can_be_shown_named_and_forgotten(daemon):
    with ExitStack() as stack:
        call, _ = begin(stack, daemon, "c")
        spectrogram = stack.enter_context(daemon.connect("/v1/spectrogram?stream=c"))
        call.send(SPEECH * 3)
        assert len(spectrogram.recv(PATIENCE)) == 4 + 5 * 80
        wait_for(lambda: daemon.http.get("/v1/streams/c").json()["update"]["time"] == 9.1, "the audio to be heard")
        assert daemon.http.post("/v1/streams/c/speakers", json={"voice": "unknown-1", "name": "Bo"}).status_code == 201
        daemon.http.delete("/v1/speakers/Bo").raise_for_status()
        assert daemon.http.get("/v1/streams/c/decision?wait=100").json()["language"] == "en"
        daemon.http.post("/v1/streams/c/forget").raise_for_status()
        assert daemon.http.get("/v1/streams/c/decision").status_code == 404


def test_a_signal_to_every_process_lets_calls_finish_and_leaves_none_behind(classifier):
    with Daemon(config=f"drain_seconds = 100{CONFIG}") as daemon, ExitStack() as stack:
        workers(daemon)
        children = psutil.Process(daemon.process.pid).children(recursive=True)
        call, _ = begin(stack, daemon, "d")
        for pid in (daemon.process.pid, *(child.pid for child in children)):
            os.kill(pid, signal.SIGTERM)
        daemon.wait_for_log("stopping")
        call.send(SPEECH)
        call.send(json.dumps({"type": "end"}))
        assert read_until(call, "end")[-1]["results"]["language"]["top"] == "en"
        assert daemon.process.wait(PATIENCE) == 0
    wait_for(lambda: all(map(has_exited, children)), "the workers to exit")


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_with_no_worker_left_and_none_to_come_the_daemon_takes_the_calls_itself(classifier):
    with Daemon(config=CONFIG) as daemon:
        workers(daemon)
        for process in psutil.Process(daemon.process.pid).children(recursive=True):
            process.kill()
        daemon.wait_for_log("no worker can start")
        workers(daemon, 0)
        assert listen(daemon, [SPEECH])[-1]["results"]["language"]["top"] == "en"


def test_workers_do_not_wait_for_an_optional_model_and_get_it_once_it_has_come(classifier):
    late = """
import os
from earmark.engine.loaders import LOADERS
from earmark.errors import ModelError
from earmark.live import language_loading

def load(*arguments, real=LOADERS["second-opinion"].load):
    if not os.path.exists("has come"):
        raise ModelError("not yet")
    open(f"loaded by {os.getpid()}", "w").close()
    return real(*arguments)

LOADERS["second-opinion"] = LOADERS["second-opinion"]._replace(load=load)
language_loading._FIRST_RETRY_SECONDS = language_loading._LAST_RETRY_SECONDS = 0.2
"""
    with Daemon(
        config=f'{CONFIG}[language]\nmodel = "light"\nsecond_opinion = "light"',
        env=SECOND_OPINION,
        command=patched(late),
    ) as daemon:
        pids, folder = [worker.pid for worker in workers(daemon)], daemon.config.parent
        (folder / "has come").touch()
        wait_for(lambda: all((folder / f"loaded by {pid}").exists() for pid in pids), "the workers to load it")
