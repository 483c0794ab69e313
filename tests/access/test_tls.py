import socket

import httpx
import pytest

from earmark import Settings, subscribe
from earmark.access.tls import Certificate
from earmark.errors import DaemonError, SettingsError
from tests.support.daemon import Daemon, listen, run
from tests.support.tls import certify, table


def test_every_client_speaks_tls_and_sighup_takes_a_renewed_certificate(classifier, tmp_path):
    def answers(trust):
        try:
            return httpx.get(f"{daemon.url}/healthz", verify=trust, trust_env=False).is_success
        except httpx.ConnectError:
            return False

    first = certify(tmp_path)
    with Daemon("--source", "demo", config=table(tmp_path), tls=first) as daemon:
        assert listen(daemon, [bytes(32_000)])[-1]["time"] == 1
        assert next(subscribe(daemon.url, stream="demo", tls=first)).type == "start"
        with pytest.raises(DaemonError, match="CERTIFICATE_VERIFY_FAILED"):
            next(subscribe(daemon.url))
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{daemon.port}/healthz", trust_env=False)
        name = ("speakers", "name", "nobody", "unknown-1", "Ada", "--config", daemon.config, "--port", daemon.port)
        assert "no open stream" in run(*name, cwd=tmp_path)[2]

        certify(tmp_path, key="rsa:2048")
        other_key = (tmp_path / "key.pem").read_bytes()
        second, new_key = certify(tmp_path, key="rsa:2048"), (tmp_path / "key.pem").read_bytes()
        (tmp_path / "key.pem").write_bytes(other_key)
        assert "do not belong together" in daemon.reload(table(tmp_path))
        assert (answers(first), answers(second)) == (True, False)
        (tmp_path / "key.pem").write_bytes(new_key)
        daemon.reload(table(tmp_path))
        assert (answers(first), answers(second)) == (False, True)
        assert "ERROR" not in daemon.log


def test_no_session_ticket_races_with_a_clients_first_request(classifier, tmp_path):
    trust = certify(tmp_path)
    with (
        Daemon(config=table(tmp_path), tls=trust) as daemon,
        trust.wrap_socket(socket.create_connection(("127.0.0.1", daemon.port)), server_hostname="127.0.0.1") as client,
    ):
        client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
        assert (client.version(), client.session.has_ticket) == ("TLSv1.3", False)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"certificate": "chain.pem", "key": "key.pem"}, "has a passphrase"),
        ({"certificate": "chain.pem", "key": "missing.pem"}, "missing.pem: No such file"),
        ({"certificate": "key.pem", "key": "chain.pem"}, "must be a certificate and its key"),
        ({"key": "key.pem"}, "needs tls.certificate"),
    ],
)
def test_unusable_files_are_explained(tmp_path, files, cause):
    certify(tmp_path, "-passout", "pass:secret")
    with pytest.raises(SettingsError, match=cause):
        Certificate.of(Settings(tls={key: tmp_path / name for key, name in files.items()}).tls)
