"""What is checked and bound before anything else starts. `earmark doctor` tries the same."""

import os
import socket
from contextlib import AbstractContextManager, nullcontext

from earmark.cluster.settings import ClusterSettings
from earmark.common.settings import is_loopback
from earmark.errors import DaemonError, SettingsError
from earmark.settings import Settings


def check_exposure(settings: Settings) -> None:
    if not is_loopback(settings.calls.host) and not settings.calls.allowed_peers:
        raise SettingsError(f"AudioSocket and RTP on {settings.calls.host or 'every address'} need calls.allowed_peers")
    if settings.has_tokens:
        return
    advice = "needs a token: set EARMARK_TOKEN, or `token` in config.toml"
    if not is_loopback(settings.host):
        raise SettingsError(f"listening on {settings.host or 'every address'} {advice}")
    if settings.public_hosts:
        raise SettingsError(f"public_hosts {advice}")


def check_cluster(settings: ClusterSettings) -> None:
    """A wrong setting stops the start. A NATS server that is down does not."""
    if settings.nats:
        from earmark.cluster.connection import NatsConnection

        NatsConnection(settings)


def http_listener(settings: Settings) -> socket.socket:
    return _listen(settings.host, settings.port, "--port or --host")


def audiosocket_listener(settings: Settings) -> AbstractContextManager[socket.socket | None]:
    host, port = settings.calls.host, settings.calls.audiosocket_port
    return nullcontext() if port is None else _listen(host, port, "--audiosocket or calls.host")


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listen(host: str, port: int, options: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise DaemonError(f"cannot listen on {host}:{port}: {cause}; choose another {options}") from error
