"""Starting, with and without the language model, and stopping."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from tests.support.daemon import PATIENCE, Daemon, listen, run, wait_for
from tests.support.events import answers
from tests.support.sounds import encode, s16le, synthetic_english


class BlockedHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(403)

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


def without_a_cached_model(folder, hub):
    host, port = hub.getsockname()
    return {"HF_ENDPOINT": f"http://{host}:{port}", "HF_HOME": str(folder), "EARMARK_CACHE_DIR": str(folder)}


@pytest.fixture
def offline(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), BlockedHub) as hub:
        threading.Thread(target=hub.serve_forever).start()
        yield without_a_cached_model(tmp_path, hub.socket)
        hub.shutdown()


def test_offline_everything_but_language_runs_and_readyz_says_why(offline):
    with Daemon(env=offline, ready=False) as daemon:
        wait_for(lambda: daemon.http.get("/readyz").json()["language"]["state"] == "failed", "the download to fail")
        readiness, upload = daemon.http.get("/readyz"), daemon.http.post("/v1/classify")
        events = listen(daemon, [s16le(synthetic_english())])
        assert daemon.http.get("/healthz").status_code == 200
    assert (readiness.status_code, upload.status_code) == (503, 503)
    assert "cannot download" in readiness.json()["language"]["message"]
    assert "cannot download" in upload.json()["detail"]
    assert events[1]["code"] == "language-unavailable"
    assert answers(events[-1]) == (None, "female")


@contextmanager
def told_to_systemd(folder, variables):
    """A daemon's notices as they come."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address := str(folder / "notify"))
        manager.settimeout(PATIENCE)
        with Daemon(env=variables | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "1000000"}, ready=False):
            yield (dict(line.split("=", 1) for line in manager.recv(4096).decode().splitlines()) for _ in count())


def test_offline_systemd_is_told_why_and_is_left_to_fail_the_start(offline, tmp_path):
    with told_to_systemd(tmp_path, offline) as notices:
        for notice in notices:
            assert "READY" not in notice
            if "cannot download" in notice.get("STATUS", ""):
                break
        assert [next(notices) for _ in range(3)] == [{"WATCHDOG": "1"}] * 3


def test_systemd_is_asked_for_more_time_while_a_download_lasts(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as mute_hub,
        told_to_systemd(tmp_path, without_a_cached_model(tmp_path, mute_hub)) as notices,
    ):
        assert int(next(notice for notice in notices if "WATCHDOG" in notice)["EXTEND_TIMEOUT_USEC"]) > 10e6


def test_offline_classify_says_what_to_do(offline, tmp_path):
    status, output, errors = run("classify", encode(synthetic_english(), tmp_path / "a.wav"), cwd=tmp_path, env=offline)
    assert (status, output) == (1, "")
    assert "language.model" in errors


def test_a_download_that_hangs_delays_neither_the_start_nor_the_stop(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as mute_hub,
        Daemon(env=without_a_cached_model(tmp_path, mute_hub), ready=False) as daemon,
    ):
        daemon.wait_for_log("downloading")
        readiness = daemon.http.get("/readyz")
        assert (readiness.status_code, readiness.json()["language"]["state"]) == (503, "starting")
        assert daemon.stop() == 0


def test_metrics_count_the_audio(daemon):
    def seconds():
        lines = daemon.http.get("/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith("earmark_audio_seconds_total"))

    before = seconds()
    listen(daemon, [bytes(64000)])
    assert seconds() - before > 1.99
