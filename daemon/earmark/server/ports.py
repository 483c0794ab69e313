"""The TCP ports, which are bound before anything else starts."""

import os
import socket
from contextlib import AbstractContextManager, nullcontext

from earmark.errors import DaemonError
from earmark.settings import Settings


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
