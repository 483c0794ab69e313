"""A real `earmark serve` in another process, on free loopback ports."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from socket import create_server

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

EARMARK = (sys.executable, "-m", "earmark")
PATIENCE = 120
SECOND_OPINION = {"EARMARK_LANGUAGE__SECOND_OPINION": ""}
"""The variables that leave it to the settings file and the defaults."""
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def wait_for(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value


def free_port():
    with create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def environment(**variables):
    """The developer's own Earmark settings must not reach the tests. The second opinion is slow, so it is off."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("EARMARK_")}
    return inherited | dict.fromkeys(SECOND_OPINION, "none") | variables


def read_until(socket, kind):
    """The events up to and including the first of a type."""
    events = []
    while not events or events[-1]["type"] != kind:
        events.append(json.loads(socket.recv(PATIENCE)))
    return events


class Daemon:
    """A context manager. `config` is TOML text, and the default source is `none`.

    `tls` is the clients' context. Only a daemon that `crashes` may log a traceback.
    """

    def __init__(self, *arguments, config="", env=None, port=0, ready=True, command=EARMARK, tls=None, crashes=False):
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        self.config = folder / "config.toml"
        self.config.write_text(config)
        self._log = folder / "log"
        self._ready, self._tls, self._crashes = ready, tls, crashes
        source = () if "--source" in arguments else ("--source", "none")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "serve", "--port", str(port), *source, *map(str, arguments)],
                cwd=folder,
                env=environment(
                    **{"EARMARK_DATA_DIR": str(folder / "data"), "EARMARK_LOG__FORMAT": "text"} | (env or {})
                ),
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        try:
            self.zeromq = self.wait_for_log(r'ZeroMQ: ([^\s"]+)')[1]
            scheme, port = self.wait_for_log(r"live view: (https?)://\S+:(\d+)/").groups()
            self.port, self.url = int(port), f"{scheme}://127.0.0.1:{port}"
            # Less than the daemon's 5 s, so that no request meets a connection that is just being closed.
            limits = httpx.Limits(keepalive_expiry=2)
            self.http = httpx.Client(
                limits=limits, base_url=self.url, timeout=PATIENCE, trust_env=False, verify=self._tls or True
            )
            if self._ready:
                wait_for(lambda: self.http.get("/readyz").is_success, "the language model")
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        self.http.close()
        log = self.log
        self._folder.cleanup()
        assert self._crashes or "Traceback" not in log, log

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, pattern):
        def logged():
            assert self.process.poll() is None, self.log
            return re.search(pattern, self.log)

        return wait_for(logged, pattern)

    def connect(self, path, **options):
        patient = {"open_timeout": PATIENCE, "ping_timeout": PATIENCE}
        return connect(f"ws{self.url[4:]}{path}", ssl=self._tls, proxy=None, max_queue=None, **patient | options)

    def reload(self, config):
        """Returns what the daemon logs in answer."""
        before = len(self.log)
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: re.search("settings reloaded|keeping the old settings", self.log[before:]), "the reload")
        self.http.get("/healthz")  # Once this is answered, the rest of the answer is logged too.
        return self.log[before:]

    def stop(self):
        """Without waiting for open calls."""
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()


def patched(code):
    """The command that runs Earmark after some Python."""
    return (sys.executable, "-c", f"{code}\nfrom earmark.cli import main\nmain()")


NO_HURRY = f"""
from earmark.history import memory
from earmark.ingest import admission
from earmark.live import feed
memory._RECALL_SECONDS = admission._ENDING_SECONDS = feed._HEARING_SECONDS = {PATIENCE}
"""
"""Earmark gives up some waits for its own work after a moment, which on a busy machine would change the outcome."""


def run(*arguments, cwd, env=None, command=EARMARK, stdin=b""):
    """A command that ends by itself. Returns its status, output and errors."""
    done = subprocess.run(
        [*command, *map(str, arguments)],
        cwd=cwd,
        env=environment(**{"XDG_CONFIG_HOME": str(cwd), "EARMARK_DATA_DIR": str(cwd / "data")} | (env or {})),
        input=stdin,
        capture_output=True,
        timeout=PATIENCE,
    )
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def listen(daemon, pieces, query="rate=16000&encoding=s16le"):
    """Send audio to /v1/listen, and return all of its events."""
    with daemon.connect(f"/v1/listen?{query}") as socket:
        for piece in (*pieces, '{"type":"end"}'):
            socket.send(piece)
        return read_until(socket, "end")


def refusal(daemon, path, **options):
    """The status and the cause with which a WebSocket is turned away."""
    with pytest.raises(InvalidStatus) as refused, daemon.connect(path, **options):
        pass
    return refused.value.response.status_code, json.loads(refused.value.response.body)["detail"]


def metrics(daemon):
    families = text_string_to_metric_families(daemon.http.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
