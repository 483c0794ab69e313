"""Each fault gives a clear message, loses no stored data, and leaves another stream's results as they were."""

import resource
import socket
import struct
from contextlib import contextmanager

import numpy as np
import pytest

from earmark.common.units import RATE
from tests.support import zeromq
from tests.support.daemon import PATIENCE, UPGRADE, Daemon, listen, patched, read_until, run, wait_for
from tests.support.events import assert_same, lasting
from tests.support.sounds import encode, s16le, synthetic_english
from tests.telephony import wire
from tests.telephony.callers import dial_audiosocket, new_id, outline, watching

# A function crashes once for each time that a file of its name appears in the daemon's folder.
SABOTAGED = patched("""
import os, earmark.engine.engine, earmark.language.whisper.model, earmark.ingest.sources, earmark.http.routes.classify

def sabotage(owner, name):
    def perhaps(*arguments, real=getattr(owner, name), **options):
        if os.path.exists(name):
            os.remove(name)
            raise RuntimeError("sabotage")
        return real(*arguments, **options)
    setattr(owner, name, perhaps)

sabotage(earmark.language.whisper.model.Whisper, "score")
sabotage(earmark.engine.engine, "infer")
sabotage(earmark.engine.engine.Engine, "take_skipped")
sabotage(earmark.ingest.sources, "play")
sabotage(earmark.http.routes.classify, "check_length")
""")
CONFIG = "decision.deadline_seconds = 200"
SPEECH = s16le(synthetic_english(3))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return encode(np.tile(synthetic_english(3), 3), tmp_path_factory.mktemp("faults") / "voice.wav").read_bytes()


@pytest.fixture(scope="module")
def victim(classifier, recording):
    with Daemon("--audiosocket", 0, config=CONFIG, command=SABOTAGED, crashes=True) as daemon:
        daemon.http.post("/v1/speakers/Ada", content=recording).raise_for_status()
        daemon.store = daemon.config.parent / "data" / "speakers.sqlite"
        daemon.undisturbed = lasting(listen(daemon, [SPEECH]))
        assert daemon.undisturbed[-1]["results"]["speaker"]["top"] == "Ada"
        yield daemon


@contextmanager
def harmless(daemon):
    """The fault strikes while another stream is under way."""
    stored = daemon.store.read_bytes()
    with daemon.connect("/v1/listen?rate=16000&encoding=s16le") as bystander:
        bystander.send(SPEECH[:RATE])
        events = read_until(bystander, "update")
        yield
        bystander.send(SPEECH[RATE:])
        bystander.send('{"type":"end"}')
        assert_same(lasting(events + read_until(bystander, "end")), daemon.undisturbed)
    assert daemon.store.read_bytes() == stored
    assert daemon.http.get("/readyz").is_success


def sabotage(daemon, function):
    (daemon.config.parent / function).touch()


def upgraded(daemon, path):
    connection = socket.create_connection(("127.0.0.1", daemon.port), PATIENCE)
    headers = "".join(f"{name}: {value}\r\n" for name, value in UPGRADE.items())
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())
    assert connection.recv(12) == b"HTTP/1.1 101"
    return connection


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def test_subscribers_that_never_read(victim):
    with upgraded(victim, "/v1/events"), zeromq.subscriber(victim, "", rcvhwm=1, rcvbuf=1024), harmless(victim):
        assert listen(victim, [bytes(8000 * 60)], "rate=8000&encoding=s16le")[-1]["time"] == 30


@pytest.mark.parametrize("path", ["/v1/listen?rate=8000&encoding=s16le", "/v1/freeswitch?rate=8000", "AudioSocket"])
def test_a_client_that_vanishes_within_a_frame(victim, path):
    call = new_id()
    with harmless(victim), watching(victim, call) as read:
        if path == "AudioSocket":
            connection, frame = dial_audiosocket(victim), wire.frame(0x10, bytes(1600))
            connection.sendall(wire.audiosocket(call, b"")[0])
        else:
            connection, frame = upgraded(victim, f"{path}&stream={call}"), b"\x82\xfe\x06\x40" + bytes(4 + 1600)
        connection.sendall(frame + frame[:100])
        wait_for(lambda: victim.http.get(f"/v1/streams/{call}").json().get("update"), "the whole frame")
        reset(connection)
        events = read()
    assert (outline(events), events[-1]["time"]) == (["truncated-frame"] * (path == "AudioSocket") + ["no-speech"], 0.1)


@pytest.mark.parametrize("channels", [1, 2])
def test_samples_that_are_not_finite(victim, channels):
    samples = np.repeat(synthetic_english(3), channels)
    samples[:4000] = np.resize([np.inf, -np.inf, np.nan, 3e38, 3e38, 3e38], 4000)
    with harmless(victim):
        events = listen(victim, [samples.astype("<f4").tobytes()], f"rate=16000&encoding=f32le&channels={channels}")
    assert outline(events)[0] == "bad-samples"
    assert events[-1]["results"]["language"]["top"] == "en"
    assert all(np.isfinite([event["speech"], event["level"]]).all() for event in events if event["type"] == "update")
    assert "RuntimeWarning" not in victim.log


def test_a_full_disk(victim, recording):
    """No file of the daemon's can be written to, its log included."""
    with harmless(victim):
        before = resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
        try:
            answers = [victim.http.post(ada := "/v1/speakers/Ada", content=recording), victim.http.delete(ada)]
            assert_same(lasting(listen(victim, [SPEECH])), victim.undisturbed)
        finally:
            resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE, before)
    for answer in answers:
        assert (answer.status_code, answer.json()["detail"].startswith(f"{victim.store}: disk")) == (503, True)


def test_a_crashed_language_worker(victim):
    with harmless(victim):
        sabotage(victim, "score")
        events = listen(victim, [SPEECH])
    assert (outline(events)[0], events[-1]["results"]["language"]["top"]) == ("look-failed", "en")


def test_a_crashed_voice_worker(victim):
    sabotage(victim, "infer")
    events = listen(victim, [SPEECH])
    assert (outline(events)[0], events[-1]["results"]["language"]["top"]) == ("hearing-failed", "en")
    assert sum(event["type"] == "update" for event in events) == 30


def test_a_crashed_upload_worker(victim, recording):
    with harmless(victim):
        sabotage(victim, "check_length")
        answer = victim.http.post("/v1/classify", content=recording)
    assert (answer.status_code, answer.json()) == (500, {"detail": "this is a bug in Earmark; its log has the details"})
    assert victim.http.post("/v1/classify", content=recording).is_success


def test_a_crashed_source(victim):
    with harmless(victim), watching(victim, "demo") as read:
        sabotage(victim, "play")
        victim.http.post("/v1/demo")
        assert outline(read()) == ["no-audio"]
    assert victim.http.get("/v1/status").json()["parts"]["demo"]["message"].startswith("demo has crashed")


def test_a_port_in_use(victim, tmp_path):
    port = victim.zeromq.rpartition(":")[2]
    with harmless(victim):
        status, _, errors = run(
            "serve", "--source", "none", "--port", 0, cwd=tmp_path, env={"EARMARK_ZEROMQ__PORT": port}
        )
    assert (status, f"{port}: Address already in use; set zeromq.port" in errors) == (1, True)


def test_a_corrupt_store_does_not_stop_the_start_and_is_left_as_it_is_and_a_crash_ends_the_process(victim, tmp_path):
    store = tmp_path / "speakers.sqlite"
    store.write_bytes(damaged := victim.store.read_bytes()[:5000])
    with Daemon(config=CONFIG, env={"EARMARK_DATA_DIR": str(tmp_path)}, command=SABOTAGED, crashes=True) as daemon:
        daemon.wait_for_log("speakers.sqlite: database disk image is malformed")
        assert listen(daemon, [SPEECH])[-1]["results"]["language"] == victim.undisturbed[-1]["results"]["language"]
        assert daemon.http.delete("/v1/speakers/Ada").status_code == 503

        with daemon.connect("/v1/listen?rate=16000&encoding=s16le") as sender:
            sabotage(daemon, "take_skipped")
            sender.send(SPEECH)
            assert daemon.process.wait(PATIENCE) == 1  # So that its supervisor starts it again.
        assert "the daemon has crashed" in daemon.log
    assert store.read_bytes() == damaged
