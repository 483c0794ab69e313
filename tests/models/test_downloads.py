"""Downloads that are interrupted, from a hub on loopback that sends half a file and then waits."""

import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from earmark.models.downloads import without_leftovers
from tests.support.daemon import PATIENCE, Daemon, environment, patched, wait_for


class StallingHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"X-Repo-Commit": "c" * 40, "ETag": '"e"', "Content-Length": 2000}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        with suppress(OSError):
            self.wfile.write(bytes(1000))
            self.rfile.read()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    """The variables that lead to it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), StallingHub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        folders = dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "EARMARK_CACHE_DIR", "XDG_CONFIG_HOME"), str(tmp_path))
        yield folders | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_DOWNLOAD_TIMEOUT": "600"}
        server.shutdown()


def unfinished(folder):
    return set(folder.glob("models--*/blobs/*.incomplete"))


@contextmanager
def fetching(folder, hub):
    # A suite that runs in the background ignores SIGINT, and so would its children.
    command = patched("import signal; signal.signal(signal.SIGINT, signal.default_int_handler)")
    with subprocess.Popen([*command, "fetch"], cwd=folder, env=environment(**hub)) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_command_that_is_stopped_leaves_nothing(hub, tmp_path, number):
    with fetching(tmp_path, hub) as process:
        wait_for(lambda: unfinished(tmp_path), "the download")
        process.send_signal(number)
        assert process.wait(PATIENCE)
    assert not unfinished(tmp_path)


def test_a_daemon_that_is_stopped_leaves_nothing(hub, tmp_path):
    with Daemon(env=hub, ready=False):
        wait_for(lambda: unfinished(tmp_path), "the download")
    assert not unfinished(tmp_path)


def test_what_a_killed_process_left_goes_with_the_next_download(hub, tmp_path):
    with fetching(tmp_path, hub):
        left = wait_for(lambda: unfinished(tmp_path), "the download")
    assert unfinished(tmp_path) == left
    with fetching(tmp_path, hub):
        wait_for(lambda: unfinished(tmp_path) - left, "the second download")
        assert not unfinished(tmp_path) & left


def test_a_download_under_way_is_left_alone(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with fetching(tmp_path, hub):
        theirs = wait_for(lambda: unfinished(tmp_path), "the download")
        with without_leftovers("openai/whisper-base"):
            assert unfinished(tmp_path) == theirs
