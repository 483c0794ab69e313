import subprocess

import pytest

from tests.support import zeromq
from tests.support.daemon import PATIENCE, Daemon, environment, listen, patched, read_until, run, wait_for
from tests.support.events import answers
from tests.support.pulse import null_sink, private_sound
from tests.support.sounds import RUSSIAN_WOMAN, encode

NO_PORTAUDIO = patched(
    "import ctypes.util as util; find = util.find_library\n"
    "util.find_library = lambda name: None if 'portaudio' in name else find(name)"
)
# Delivers eight seconds at once to a ring of five, and then falls silent as an unplugged device does.
UNRELIABLE_DEVICE = patched("""
import sys, types, numpy

class InputStream:
    def __init__(self, callback, **options):
        flags = types.SimpleNamespace(input_overflow=True)
        self.start = lambda: callback(numpy.zeros((64_000, 1)), 64_000, None, flags)
        self.close = lambda: None

sys.modules["sounddevice"] = types.SimpleNamespace(
    InputStream=InputStream,
    default=types.SimpleNamespace(device=[0, 0]),
    query_devices=lambda: [dict(index=0, name="Flaky", default_samplerate=8000, max_input_channels=1)],
)
import earmark.sources.microphone
earmark.sources.microphone._STALL_SECONDS = 0.5
""")


def failure(daemon):
    def part():
        condition = daemon.http.get("/v1/status").json()["parts"].get("mic", {})
        return condition.get("state") == "failed" and condition["message"]

    return wait_for(part, "the microphone's fault")


def test_speech_into_a_real_device_comes_out_on_websocket_and_zeromq(classifier, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pa")  # A socket's path must be short.
    speech = encode(RUSSIAN_WOMAN.samples(), folder / "speech.wav")
    with (
        null_sink(folder) as sound,
        Daemon("--source", "mic", config="decision.deadline_seconds = 300", env=sound) as daemon,
        daemon.connect("/v1/events?stream=mic") as websocket,
        zeromq.subscriber(daemon, "decision/mic/") as subscriber,
    ):
        zeromq.await_subscription(daemon, subscriber)
        start, *_ = read_until(websocket, "update")
        subprocess.run(["paplay", speech], env=environment(**sound), check=True, timeout=PATIENCE)
        decision = read_until(websocket, "decision")[-1]

        assert (start["type"], start["source"]) == ("start", "mic")
        assert (decision["language"], decision["reason"]) == (RUSSIAN_WOMAN.language, "confident")
        assert answers(decision) == (RUSSIAN_WOMAN.language, RUSSIAN_WOMAN.gender)
        assert zeromq.receive(subscriber) == decision
        assert f"{start['metadata']['device']}: " in run("devices", cwd=folder, env=sound)[1]


@pytest.mark.parametrize(
    ("options", "cause"), [({}, "no audio input"), ({"command": NO_PORTAUDIO}, "apt install libportaudio2")]
)
def test_without_one_the_daemon_runs_and_says_what_to_do(classifier, tmp_path, options, cause):
    with Daemon("--source", "mic", env=private_sound(tmp_path), **options) as daemon:
        message = failure(daemon)
        assert cause in message
        assert "--source demo" in message
        assert message in daemon.log
        assert listen(daemon, [bytes(32000)])[-1]["time"] == 1


def test_devices_says_what_is_missing(tmp_path):
    assert "No microphone" in run("devices", cwd=tmp_path, env=private_sound(tmp_path))[1]
    status, _, errors = run("devices", cwd=tmp_path, command=NO_PORTAUDIO)
    assert status == 1
    assert "apt install libportaudio2" in errors


def test_overruns_are_counted_and_filled_and_a_dead_device_is_reported(classifier):
    with Daemon("--source", "mic", command=UNRELIABLE_DEVICE) as daemon:
        assert "'Flaky' stopped sending audio" in failure(daemon)
        assert "earmark_overruns_total 2.0" in daemon.http.get("/metrics").text  # The device's, and the ring's.
        end = wait_for(lambda: daemon.http.get("/v1/streams/mic").json()["end"], "the end")
        assert end["time"] == 8
