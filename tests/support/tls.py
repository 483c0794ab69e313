"""Certificates for a daemon on loopback."""

import ssl
import subprocess

from tests.support.needs import need_program


def certify(folder, *options, key="ec -pkeyopt ec_paramgen_curve:P-256"):
    """A new self-signed certificate for loopback. Returns a context that trusts it alone."""
    request = f"req -x509 -newkey {key} -keyout key.pem -out chain.pem -subj /CN=earmark"
    command = [need_program("openssl", "openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, *(options or ["-nodes"])], cwd=folder, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / "chain.pem")


def table(folder):
    return f"[tls]\ncertificate = '{folder}/chain.pem'\nkey = '{folder}/key.pem'"
