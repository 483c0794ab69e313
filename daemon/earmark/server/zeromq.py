"""Publishes every event on a ZeroMQ PUB socket."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import zmq
from zmq.auth.thread import ThreadAuthenticator

from earmark.errors import DaemonError, SettingsError
from earmark.events import Event
from earmark.server.hub import Hub
from earmark.settings import Settings, ZeroMQSettings, is_loopback

_QUEUE_LIMIT = 10_000
_LINGER_MILLISECONDS = 1000
_LARGEST_SUBSCRIPTION_BYTES = 1024


class _ListedClients:
    def __init__(self, keys: tuple[str, ...]) -> None:
        self._keys = {key.encode() for key in keys}

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


@contextmanager
def publishing(hub: Hub, settings: Settings) -> Iterator[str | None]:
    """Yields the address to connect to, unless ZeroMQ is off."""
    if not settings.zeromq.enabled:
        yield None
        return
    with _bound(settings.zeromq, default_port=settings.port and settings.port + 1) as socket:

        def send(event: Event, text: str) -> None:
            socket.send_multipart((f"{event.type}/{event.stream}/".encode(), text.encode()))

        hub.sinks.append(send)
        try:
            yield socket.getsockopt_string(zmq.LAST_ENDPOINT)
        finally:
            hub.sinks.remove(send)


@contextmanager
def _bound(settings: ZeroMQSettings, default_port: int) -> Iterator["zmq.Socket[bytes]"]:
    if (not is_loopback(settings.host) or settings.secret_key or settings.client_keys) and not (
        settings.secret_key and settings.client_keys
    ):
        raise SettingsError("ZeroMQ beyond loopback, or with CURVE, needs zeromq.secret_key and zeromq.client_keys")
    with ExitStack() as stack:
        context = stack.enter_context(zmq.Context())
        socket = stack.enter_context(context.socket(zmq.PUB))
        socket.sndhwm, socket.linger = _QUEUE_LIMIT, _LINGER_MILLISECONDS
        socket.maxmsgsize, socket.ipv6 = _LARGEST_SUBSCRIPTION_BYTES, ":" in settings.host
        if settings.secret_key:
            try:
                socket.curve_secretkey = settings.secret_key.get_secret_value().encode()
            except zmq.ZMQError:
                raise SettingsError("zeromq.secret_key: must be 40 Z85 characters") from None
            socket.curve_server = True
            # Without an authenticator, CURVE admits anyone who knows the server's public key.
            authenticator = ThreadAuthenticator(context)
            authenticator.start()
            stack.callback(authenticator.stop)
            authenticator.configure_curve_callback(credentials_provider=_ListedClients(settings.client_keys))

        host = "127.0.0.1" if settings.host == "localhost" else settings.host
        address = f"tcp://{host}:{default_port if settings.port is None else settings.port}"
        try:
            socket.bind(address)
        except zmq.ZMQError as error:
            raise DaemonError(
                f"ZeroMQ cannot listen on {address}: {zmq.strerror(error.errno or 0)}; set zeromq.port"
            ) from error
        yield socket
