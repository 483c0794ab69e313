"""Reaching NATS, and working without it."""

import asyncio
import json
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import nats.errors
import pytest

from earmark import Settings
from earmark.cluster.connection import NATS_ERRORS, NatsConnection, cause
from earmark.cluster.names import Names
from earmark.cluster.settings import ClusterSettings
from earmark.cluster.stream_records import StreamRecords
from earmark.errors import SettingsError
from earmark.service.startup import check_cluster
from tests.cluster.support import PASSWORD, Nats
from tests.support.daemon import PATIENCE, Daemon, patched
from tests.support.needs import need_program

WITHOUT_NATS = patched("import sys; sys.modules['nats'] = None")


def connects(url, **settings):
    used = []

    async def work(client):
        used.append(await client.rtt())

    asyncio.run(NatsConnection(ClusterSettings(nats=[url], **settings)).use("test", work))
    return bool(used)


def test_a_daemon_alone_imports_none_of_it(classifier):
    with Daemon(command=WITHOUT_NATS) as daemon:
        assert "cluster" not in daemon.http.get("/v1/status").json()["parts"]
        assert "earmark_cluster" not in daemon.http.get("/metrics").text


@pytest.mark.parametrize(
    "url", ["secret@host:4222", "http://secret@host", "nats://u:secret@host:x", "nats://u:secret/@h"]
)
def test_a_bad_url_stops_the_start_and_is_not_shown(url):
    with pytest.raises(SettingsError, match=r"cluster\.nats: URL 2 is not like nats://") as refused:
        check_cluster(Settings(cluster={"nats": ["nats://127.0.0.1", url]}).cluster)
    assert "secret" not in str(refused.value)


def test_a_missing_authority_stops_the_start(tmp_path):
    with pytest.raises(SettingsError, match=r"cluster\.ca_file: .*ca\.pem: No such file"):
        check_cluster(ClusterSettings(nats=["tls://127.0.0.1"], ca_file=tmp_path / "ca.pem"))


def test_a_wrong_password_and_a_server_that_is_down_are_named(tmp_path):
    with Nats(tmp_path) as server:
        with pytest.raises(nats.errors.Error) as refused:
            connects(server.url.replace(PASSWORD, "wrong"))
        assert "Authorization Violation" in cause(refused.value)
        with pytest.raises((nats.errors.Error, ssl.SSLError)):  # It does not fall back to plain text.
            connects(server.url.replace("nats://", "tls://"))
        server.kill()
        with pytest.raises(ConnectionRefusedError):
            connects(server.url)


@pytest.mark.parametrize(
    ("scheme", "offer", "is_sent"), [("nats", {}, True), ("tls", {}, False), ("tls", {"tls_available": True}, False)]
)
def test_the_password_of_a_tls_url_is_never_sent_in_the_clear(scheme, offer, is_sent):
    def overhear(server):
        info = {"server_id": "mock", "version": "2.9.0", "max_payload": 1 << 20, "auth_required": True} | offer
        with server.accept()[0] as connection:
            connection.settimeout(PATIENCE)
            connection.sendall(f"INFO {json.dumps(info)}\r\n".encode())
            server.close()
            return connection.recv(1 << 16)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(PATIENCE)
        url = f"{scheme}://earmark:{PASSWORD}@127.0.0.1:{server.getsockname()[1]}"
        first_words = pool.submit(overhear, server)
        with suppress(*NATS_ERRORS):
            connects(url)
        assert (PASSWORD.encode() in first_words.result()) is is_sent


def test_a_server_without_jetstream_is_named(tmp_path):
    work = StreamRecords(Names("test"), 1, print).keep
    with Nats(tmp_path, "--jetstream=false") as server, pytest.raises(nats.errors.Error) as refused:
        asyncio.run(NatsConnection(ClusterSettings(nats=[server.url])).use("test", work))
    assert cause(refused.value) == "it is off, or has no quorum"


def test_tls_trusts_only_the_given_authority(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=nats -addext subjectAltName=IP:127.0.0.1"
    command = [need_program("openssl", "openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    with Nats(tmp_path / "nats", "--tls", "--tlscert", certificate, "--tlskey", key) as server:
        url = server.url.replace("nats://", "tls://")
        assert connects(url, ca_file=certificate)
        with pytest.raises(ssl.SSLCertVerificationError):
            connects(url)
