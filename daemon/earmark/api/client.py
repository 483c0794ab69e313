"""Subscribes to a running daemon."""

import json
import re
import ssl
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from websockets.asyncio import client as asyncio_client
from websockets.exceptions import ConnectionClosedError, InvalidStatus, WebSocketException
from websockets.sync import client as sync_client

from earmark.access.settings import AccessSettings
from earmark.common.settings import is_loopback
from earmark.errors import DaemonError
from earmark.events import EVENT, Event

DEFAULT_URL = "http://127.0.0.1:8765"
_SERVICE_RESTART = 1012
_END_OF_CERTIFICATE = "-----END CERTIFICATE-----"


def subscribe(
    url: str = DEFAULT_URL,
    *,
    stream: str | None = None,
    types: Iterable[str] = (),
    token: str | None = None,
    tls: ssl.SSLContext | None = None,
) -> Iterator[Event]:
    """The daemon's events, until it stops. Raises `DaemonError` if the connection fails or is lost.

    For an https URL, `tls` says whom to trust. By default, the system's authorities.
    """
    with _explained(url), sync_client.connect(_events_url(url, stream, types), **_options(url, token, tls)) as socket:
        for message in socket:
            yield EVENT.validate_json(message)


async def subscribe_async(
    url: str = DEFAULT_URL,
    *,
    stream: str | None = None,
    types: Iterable[str] = (),
    token: str | None = None,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[Event]:
    """`subscribe`, for asyncio."""
    with _explained(url):
        async with asyncio_client.connect(_events_url(url, stream, types), **_options(url, token, tls)) as socket:
            async for message in socket:
                yield EVENT.validate_json(message)


def local_trust(settings: AccessSettings) -> ssl.SSLContext | None:
    """For `settings.local_url`: trusts the daemon's own certificate file, which need not name this address."""
    if not settings.tls.certificate:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        # Only the first: the rest of the chain are authorities, which vouch for strangers too.
        own = "".join(settings.tls.certificate.read_text("ascii", "ignore").partition(_END_OF_CERTIFICATE)[:2])
        context.load_verify_locations(cadata=own)
    except (OSError, ValueError) as error:
        raise DaemonError(f"tls.certificate: cannot read {settings.tls.certificate}: {error}") from error
    return context


def _events_url(url: str, stream: str | None = None, types: Iterable[str] = ()) -> str:
    base = re.sub("^http", "ws", url) if "://" in url else f"ws://{url}"
    filters = {"stream": stream, "types": types if isinstance(types, str) else ",".join(types)}
    try:
        urlsplit(base).port  # noqa: B018 (parsed on demand)
    except ValueError as error:
        raise DaemonError(f"{url} is not a daemon's address: {error}") from None
    query = urlencode({name: value for name, value in filters.items() if value})
    return f"{base.rstrip('/').removesuffix('/v1/events')}/v1/events?{query}"


def _options(url: str, token: str | None, tls: ssl.SSLContext | None) -> dict[str, Any]:
    return ({"ssl": tls} if tls else {}) | {
        "additional_headers": {"Authorization": f"Bearer {token}"} if token else {},
        "max_size": None,
        # The environment's proxy cannot reach this machine's loopback, and should not see the token.
        "proxy": None if is_loopback(urlsplit(_events_url(url)).hostname or "") else True,
    }


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except InvalidStatus as error:
        cause = error.response.reason_phrase
        with suppress(ValueError, LookupError, TypeError):  # A proxy's refusal is not our JSON.
            cause = json.loads(error.response.body)["detail"]
        raise DaemonError(f"{url} refused with status {error.response.status_code}: {cause}") from error
    except ConnectionClosedError as error:
        if error.rcvd is None or error.rcvd.code != _SERVICE_RESTART:
            raise DaemonError(f"lost the connection to {url}: {error}") from error
    except (OSError, WebSocketException) as error:
        raise DaemonError(f"cannot reach a daemon at {url}: {error}") from error
