"""RTSP and HTTP sources."""

import re
import shlex
import socketserver
import ssl
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from earmark.errors import SettingsError
from earmark.ingest.sources import check_sources
from tests.support.daemon import Daemon, wait_for
from tests.support.needs import need_program
from tests.support.sounds import encode, tone
from tests.telephony import wire
from tests.telephony.callers import decision, watching


def au(mulaw, size=0xFFFFFFFF):
    """Sun's format, whose header may leave the size open."""
    return struct.pack(">4s5I", b".snd", 24, size, 1, 8000, 1) + mulaw


@contextmanager
def serving(answer):
    class Handler(socketserver.StreamRequestHandler):
        def read_request(self):
            return "".join(iter(lambda: self.rfile.readline().decode().replace("\r\n", "\n").lstrip("\n"), ""))

        def handle(self):
            answer(self)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def radio(handler, mulaw):
    handler.read_request()
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + au(mulaw))


def camera(handler, mulaw):
    sdp = "v=0\r\ns=-\r\nm=audio 0 RTP/AVP 0\r\na=control:track1\r\n"
    while request := handler.read_request():
        body = sdp if request.startswith("DESCRIBE") else ""
        head = f"RTSP/1.0 200 OK\r\n{re.search('CSeq: .*', request)[0]}\r\nSession: 1\r\n"
        head += f"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nContent-Length: {len(body)}\r\n\r\n"
        handler.wfile.write((head + body).encode())
        if request.startswith("PLAY"):
            handler.wfile.write(b"".join(struct.pack(">cBH", b"$", 0, len(p)) + p for p in wire.rtp(mulaw)))
            return


@pytest.mark.parametrize(("scheme", "send"), [("http", radio), ("rtsp", camera)])
def test_a_live_source_is_one_stream_through_its_breaks(classifier, prompts, scheme, send):
    may_send = threading.Event()

    def answer(handler):
        if may_send.is_set() and broadcasts:
            send(handler, broadcasts.pop())

    broadcasts = [prompts["fr"]] * 2
    config = "languages = 'en,fr'\ndecision.deadline_seconds = 200"
    with (
        serving(answer) as port,
        Daemon("--source", f"{scheme}://user:secret@127.0.0.1:{port}/live?key=secret", config=config) as daemon,
        watching(daemon, "127.0.0.1-live") as read,
    ):
        daemon.wait_for_log("127.0.0.1-live: .*; trying again")
        may_send.set()
        events = read("status") + read("status") + read("status")
        assert [event["code"] for event in events if "code" in event] == [
            "source-lost",
            "source-restored",
            "source-lost",
        ]
        assert decision(daemon, "127.0.0.1-live")["language"] == "fr"
        wait_for(lambda: daemon.http.get("/v1/streams/127.0.0.1-live").json()["update"]["time"] == 8, "all the audio")
        assert "secret" not in daemon.log + daemon.http.get("/v1/status").text + str(events)


def test_a_recording_plays_once_and_a_playlist_or_a_false_certificate_not_at_all(classifier, prompts, tmp_path):
    (tmp_path / "private.au").write_bytes(au(prompts["en"]))
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nfile://{tmp_path}/private.au\n#EXT-X-ENDLIST\n"
    bodies = {"/once.au": au(prompts["it"][:20_000], 20_000), "/list.m3u8": playlist.encode()}
    new_certificate = shlex.split("req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out certificate")
    subprocess.run(
        [need_program("openssl", "openssl"), *new_certificate], cwd=tmp_path, capture_output=True, check=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")

    def answer(handler):
        body = bodies[handler.read_request().split()[1]]
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def answer_in_tls(handler):
        with suppress(OSError), tls.wrap_socket(handler.connection.dup(), server_side=True) as connection:
            connection.recv(4096)
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + au(prompts["en"]))

    with serving(answer) as port, serving(answer_in_tls) as tls_port:
        urls = [*(f"http://127.0.0.1:{port}{path}" for path in bodies), f"https://localhost:{tls_port}/false"]
        with Daemon(*(word for url in urls for word in ("--source", url))) as daemon:
            daemon.wait_for_log("list.m3u8: .*; trying again")
            daemon.wait_for_log("false: .*; trying again")
            ended = wait_for(lambda: daemon.http.get("/v1/streams/127.0.0.1-once.au").json().get("end"), "the end")
            assert ended["time"] == 2.5
            assert len(daemon.http.get("/v1/streams").json()) == 1


def test_a_recording_that_is_damaged_or_breaks_off_is_still_heard_once(classifier, tmp_path):
    damaged = bytearray(encode(tone(300, 3), tmp_path / "tone.m4a", "-movflags faststart").read_bytes())
    damaged[4000:8000] = b"\xff" * 4000
    whole = au(b"\xff" * 24_000, 24_000)
    attempts = [whole, whole[:16_000]]

    def answer(handler):
        is_damaged = "damaged" in handler.read_request()
        body, size = (damaged, len(damaged)) if is_damaged else (attempts.pop(), len(whole))
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (size, body))

    def heard(name):
        state = daemon.http.get(f"/v1/streams/127.0.0.1-{name}").json()
        assert not state.get("update") or state["update"]["time"] < 3.2, "it is playing again"
        return state.get("end")

    names = ("damaged.m4a", "broken.au")
    with (
        serving(answer) as port,
        Daemon(*(word for name in names for word in ("--source", f"http://127.0.0.1:{port}/{name}"))) as daemon,
    ):
        for name in names:
            assert wait_for(partial(heard, name), "the end")["time"] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("url", ["file:///etc/hostname", "ftp://example.com/a", "http://", "rtsp://[oops"])
def test_other_urls_stop_the_start(url):
    with pytest.raises(SettingsError, match="rtsp://"):
        check_sources([url])
