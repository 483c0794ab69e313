"""Real NATS servers, replicas and HAProxy, on loopback."""

import asyncio
import csv
import json
import os
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from itertools import cycle
from unittest.mock import patch
from urllib.parse import quote, urlencode

import httpx
import nats
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from earmark.cluster.names import Names
from earmark.cluster.voice_sync import VoiceSync
from earmark.common.tasks import stop
from earmark.speakers.enrolment import listing
from earmark.speakers.store import Store
from tests.support.daemon import NO_HURRY, PATIENCE, Daemon, patched, wait_for
from tests.support.needs import ROOT, need_program
from tests.telephony.wire import pieces

TOKEN = "a-token-for-the-tests"
PASSWORD = "a-password-for-nats"
MAX_STREAMS = 4
NEVER_OVERLOADED = patched(f"{NO_HURRY}from earmark.live.load import Load\nLoad.is_late = False")
"""On a busy machine, a replica would rightly refuse calls that a test counts on."""


def reserved_port(stack):
    """Bound but not listening: a server of ours can take it, and no outgoing connection can, even between restarts."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def about(stream, action=""):
    return f"/v1/streams/{quote(stream, safe='').replace('.', '%2E')}{action}"


class Nats(ExitStack):
    def __init__(self, folder, *arguments):
        super().__init__()
        self.folder, self.port, self._arguments = folder, reserved_port(self), arguments
        self.url = f"nats://earmark:{PASSWORD}@127.0.0.1:{self.port}"
        self.start()
        self.callback(self.kill)

    def start(self):
        options = f"--addr 127.0.0.1 --port {self.port} --user earmark --pass {PASSWORD} --jetstream --store_dir"
        command = [need_program("nats-server", "nats-server"), *options.split(), self.folder, *self._arguments]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port), "NATS")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def holds(self, data):
        """Anywhere on its disk."""
        with suppress(FileNotFoundError):
            return any(data in path.read_bytes() for path in self.folder.rglob("*") if path.is_file())
        return self.holds(data)


class Proxy(ExitStack):
    """Runs the example file. It is called as a `Daemon` is."""

    def __init__(self, folder, ports, audiosocket_ports, **variables):
        super().__init__()
        self.port, self.audiosocket_port = reserved_port(self), reserved_port(self)
        self._socket, self._log = folder / "admin", folder / "haproxy.log"
        addresses = {"HTTP_BIND": self.port, "AUDIOSOCKET_BIND": self.audiosocket_port}
        addresses |= {f"REPLICA_{number}": port for number, port in enumerate(ports, 1)}
        addresses |= {f"AUDIOSOCKET_{number}": port for number, port in enumerate(audiosocket_ports, 1)}
        variables |= {name: f"127.0.0.1:{port}" for name, port in addresses.items()}
        process = subprocess.Popen(
            [need_program("haproxy", "haproxy"), "-f", ROOT / "examples" / "haproxy.cfg"],
            env=os.environ | variables | {"ADMIN_SOCKET": str(self._socket)},
            stdout=self.enter_context(self._log.open("w")),
            stderr=subprocess.STDOUT,
        )
        self.callback(process.wait)
        self.callback(process.kill)
        wait_for(lambda: is_listening(self.port) and self._socket.exists(), "HAProxy")
        self.http = self.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False))
        self.http.timeout, self.http.headers["Authorization"] = PATIENCE, f"Bearer {TOKEN}"

    @property
    def log(self):
        return self._log.read_text()

    def command(self, line):
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(self._socket))
            admin.sendall(f"{line}\n".encode())
            with admin.makefile() as answer:
                return answer.read()

    def states(self):
        rows = csv.DictReader(self.command("show stat").splitlines())
        return [row["status"] for row in rows if row["# pxname"] == "replicas" and row["svname"] != "BACKEND"]


class Cluster(ExitStack):
    """Three replicas behind HAProxy. Each replica has a data folder that outlives it."""

    def __init__(self, folder, config):
        super().__init__()
        self.folder, self._config = folder, config
        self.nats = self.enter_context(Nats(folder / "nats"))
        self._ports = [(reserved_port(self), reserved_port(self)) for _ in range(3)]
        self.replicas = [None] * 3
        self.proxy = self.enter_context(Proxy(folder, *zip(*self._ports, strict=True)))

    def data_dir(self, index):
        return self.folder / f"data-{index}"

    def mend(self):
        """Start the replicas that are not running, side by side."""
        missing = [index for index, old in enumerate(self.replicas) if not old or old.process.poll() is not None]
        for index, replica in [(index, self._launch(index)) for index in missing]:
            self.replicas[index] = self.enter_context(replica)
            self.callback(replica.process.terminate)
            replica.http.headers["Authorization"] = f"Bearer {TOKEN}"
        self.wait_until_joined()
        wait_for(lambda: self.proxy.states() == ["UP"] * 3, "HAProxy to see the replicas")

    def wait_until_joined(self):
        whole = {"state": "ok", "message": "replicas in the cluster 'earmark': 3"}
        wait_for(lambda: all(condition(replica) == whole for replica in self.replicas), "the replicas to meet")

    def _launch(self, index):
        port, audiosocket = self._ports[index]
        variables = {"TOKEN": TOKEN, "CLUSTER__NATS": self.nats.url, "DATA_DIR": str(self.data_dir(index))}
        variables["ZEROMQ__PORT"] = "0"  # The port after a reserved one may be in use.
        env = {f"EARMARK_{name}": value for name, value in variables.items()}
        return Daemon("--audiosocket", audiosocket, port=port, config=self._config, env=env, command=NEVER_OVERLOADED)


def condition(replica):
    return replica.http.get("/v1/status").json()["parts"]["cluster"]


def open_streams(replica):
    return {state["stream"] for state in replica.http.get("/v1/streams").json() if not state["end"]}


def names(replica):
    return [speaker["name"] for speaker in replica.http.get("/v1/speakers").raise_for_status().json()]


def socket_to(server, path, **query):
    url = f"ws://127.0.0.1:{server.port}{path}?{urlencode(query | {'token': TOKEN})}"
    return connect(url, proxy=None, max_queue=None, open_timeout=PATIENCE, ping_timeout=PATIENCE)


class Listener:
    """Collects a socket's events on a thread."""

    def __init__(self, connection):
        self.connection, self.events = connection, []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def is_closed(self):
        return not self._reader.is_alive()

    def of(self, stream, *kinds):
        return [
            event for event in self.events if event["stream"] == stream and event["type"] in (kinds or event["type"])
        ]

    def wait_for(self, stream, kind):
        return wait_for(lambda: self.of(stream, kind), f"the {kind} of {stream}")[-1]

    def _read(self):
        with suppress(ConnectionClosed):
            for message in self.connection:
                self.events.append(json.loads(message))


@contextmanager
def following(server, **query):
    with socket_to(server, "/v1/events", **query) as connection:
        yield Listener(connection)


@contextmanager
def page_on(server):
    """Its `events` are the overview's messages."""
    with following(server, overview="true") as page:
        wait_for(lambda: page.events, "the overview")
        yield page


class Caller(Listener):
    def __init__(self, connection, stream):
        super().__init__(connection)
        self.stream = stream
        self.wait_for(stream, "start")

    def say(self, mulaw):
        """Returns the decision."""
        self.connection.send(mulaw)
        return self.wait_for(self.stream, "decision")

    def keep_saying(self, mulaw):
        """In real time, until the call is over."""

        def talk():
            with suppress(ConnectionClosed):
                for piece in cycle(pieces(mulaw, 800)):
                    self.connection.send(piece)
                    time.sleep(0.1)

        threading.Thread(target=talk, daemon=True).start()

    def hang_up(self):
        self.connection.send('{"type":"end"}')
        return self.wait_for(self.stream, "end")


@contextmanager
def calling(server, stream):
    with socket_to(server, "/v1/listen", rate=8000, encoding="mulaw", stream=stream) as connection:
        yield Caller(connection, stream)


def enrol(replica, name, mulaw):
    return (
        replica.http.post("/v1/speakers", params={"name": name, "file": "x.ul"}, content=mulaw)
        .raise_for_status()
        .json()
    )


def stored_names(cluster, index):
    """What a replica has by itself. Asking it would make it catch up."""
    return [speaker.name for speaker in listing(Store(cluster.data_dir(index) / "speakers.sqlite"))]


def local_streams(replica):
    return int(float(replica.http.get("/metrics").text.split("\nearmark_streams ")[1].split()[0]))


@asynccontextmanager
async def joined(server, name, store):
    """After one merge."""
    voices = VoiceSync(Names(name), 1, store)
    async with await nats.connect(server.url) as client:
        keeping = asyncio.create_task(voices.keep(client))
        try:
            while not (voices.is_connected or keeping.done()):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            # A request gives up on a slow merge, and a test must not.
            with patch("earmark.cluster.voice_sync._REQUEST_PATIENCE_SECONDS", PATIENCE):
                async with voices.in_step(to_change=False):
                    yield voices, await client.jetstream().key_value(f"{name}-voices")
        finally:
            await stop(keeping)


def merge(server, name, *stores):
    async def each():
        for store in stores:
            async with joined(server, name, store):
                pass

    asyncio.run(each())
