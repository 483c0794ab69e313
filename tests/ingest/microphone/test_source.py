import os
import subprocess
import sys
from contextlib import suppress

import psutil

from earmark.common.units import RATE
from tests.support import zeromq
from tests.support.daemon import Daemon, environment, listen, read_until, run, wait_for
from tests.support.events import answers
from tests.support.pulse import null_sink, private_sound, pulse_client
from tests.support.sounds import RUSSIAN_WOMAN, SPANISH_MAN, encode, s16le

NO_PORTAUDIO = "raise OSError('PortAudio library not found')"
# Delivers eight seconds at once to a ring of five, and aborts on cue, as PortAudio can when a device is unplugged.
# Opened again, it delivers one hop, and after that nothing.
UNRELIABLE_DEVICE = """
import os, pathlib, signal, threading, time, types, numpy

here = pathlib.Path(__file__).parent

def abort_on_cue():
    while not (here / "abort").exists():
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)

class InputStream:
    def __init__(self, callback, **options):
        with (here / "openings").open("a") as openings:
            earlier = openings.tell()
            openings.write("x")
        frames, flags = {0: 64_000, 1: 800}.get(earlier, 0), types.SimpleNamespace(input_overflow=not earlier)
        self.start = lambda: callback(numpy.zeros((frames, 1)), frames, None, flags)
        if not earlier:
            threading.Thread(target=abort_on_cue, daemon=True).start()

default = types.SimpleNamespace(device=[0, 0])
query_devices = lambda: [dict(index=0, name="Flaky", default_samplerate=8000, max_input_channels=1)]
"""
OPPOSITE_PHASE = """
import threading, time, types, numpy

class InputStream:
    def __init__(self, callback, **options):
        hop = numpy.sin(numpy.arange(800) * numpy.pi / 4)[:, None] * [0.5, -0.5]

        def deliver():
            while True:
                callback(hop, 800, None, types.SimpleNamespace(input_overflow=False))
                time.sleep(0.1)

        self.start = threading.Thread(target=deliver, daemon=True).start

default = types.SimpleNamespace(device=[0, 0])
query_devices = lambda: [dict(index=0, name="Miswired", default_samplerate=8000, max_input_channels=2)]
"""


def with_sounddevice(folder, code):
    (folder / "sounddevice.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


def failure(daemon, stream="mic"):
    def part():
        condition = daemon.http.get("/v1/status").json()["parts"].get(stream, {})
        return condition.get("state") == "failed" and condition["message"]

    return wait_for(part, "the microphone's fault")


def test_a_real_device_is_heard_when_it_comes_late_and_when_it_comes_back(classifier, tmp_path_factory):
    def say(voice):
        subprocess.run(["paplay", encode(voice.samples(), folder / f"{voice.language}.wav")], env=environment(**sound))
        decision = read_until(websocket, "decision")[-1]
        assert answers(decision) == (voice.language, voice.gender)
        assert zeromq.receive(subscriber) == decision

    folder = tmp_path_factory.mktemp("pa")  # A socket's path must be short.
    sound, patient = pulse_client(folder), "decision.deadline_seconds = 300\nlimits.idle_seconds = 300"
    with (
        Daemon("--source", "mic:default", config=patient, env=sound) as daemon,
        daemon.connect("/v1/events?stream=mic:default") as websocket,
        daemon.connect("/v1/listen?rate=16000&encoding=s16le") as call,
        zeromq.subscriber(daemon, "decision/mic:default/") as subscriber,
    ):
        zeromq.await_subscription(daemon, subscriber)
        assert "no audio input" in failure(daemon, "mic:default")
        call.send(s16le(SPANISH_MAN.samples()[:RATE]))
        with null_sink(folder) as server:
            start, *_ = read_until(websocket, "update")
            assert (start["source"], start["metadata"]) == ("mic", {"device": "default"})
            assert "default: " in run("devices", cwd=folder, env=sound)[1]
            server.kill()
        assert read_status(websocket) == "source-lost"

        call.send(s16le(SPANISH_MAN.samples()[RATE:]))
        assert answers(read_until(call, "decision")[-1]) == ("es", "male")
        assert daemon.http.get("/readyz").is_success
        with null_sink(folder):
            assert read_status(websocket) == "source-restored"
            say(RUSSIAN_WOMAN)
            (capture,) = psutil.Process(daemon.process.pid).children()
            daemon.process.kill()
            wait_for(lambda: not is_running(capture), "the microphone to be let go")


def latest_update(daemon):
    return daemon.http.get("/v1/streams/mic").json().get("update") or {}


def read_status(websocket):
    """A busy machine may cause overruns."""
    while (code := read_until(websocket, "status")[-1]["code"]) == "overrun":
        pass
    return code


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_without_portaudio_the_daemon_runs_and_says_what_to_do(classifier, tmp_path):
    with Daemon("--source", "mic", env=with_sounddevice(tmp_path, NO_PORTAUDIO)) as daemon:
        message = failure(daemon)
        assert "apt install libportaudio2" in message
        assert "--source demo" in message
        assert listen(daemon, [bytes(32000)])[-1]["time"] == 1
        assert daemon.log.count(message) == 1


def test_a_microphone_in_opposite_phase_is_heard(classifier, tmp_path):
    with Daemon("--source", "mic", env=with_sounddevice(tmp_path, OPPOSITE_PHASE)) as daemon:
        wait_for(lambda: latest_update(daemon).get("level") == -9, "the tone at its full level")


def test_devices_says_what_is_missing(tmp_path):
    assert "No microphone" in run("devices", cwd=tmp_path, env=private_sound(tmp_path))[1]
    status, _, errors = run("devices", cwd=tmp_path, env=with_sounddevice(tmp_path, NO_PORTAUDIO))
    assert status == 1
    assert "apt install libportaudio2" in errors


def test_overruns_are_counted_and_filled_and_a_crashed_capture_is_started_again(classifier, tmp_path):
    def has_heard(seconds):
        wait_for(lambda: latest_update(daemon).get("time") == seconds, f"{seconds} s of audio")

    with Daemon("--source", "mic", env=with_sounddevice(tmp_path, UNRELIABLE_DEVICE)) as daemon:
        has_heard(8)
        with daemon.connect("/v1/events") as websocket:
            (tmp_path / "abort").touch()
            while read_status(websocket) != "source-restored":
                pass
        assert "its capture crashed" in daemon.log
        has_heard(8.1)
        assert "overruns_total 2.0" in daemon.http.get("/metrics").text  # The device's and the ring's.
