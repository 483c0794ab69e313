"""Where a daemon is, how to be let in, and what to say if that fails."""

import json
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlencode, urlsplit

import httpx
from websockets.exceptions import ConnectionClosedError, InvalidStatus, WebSocketException

from earmark.access.settings import AccessSettings, Right
from earmark.common.settings import is_loopback
from earmark.errors import DaemonError, DaemonRefusedError

DEFAULT_URL = "http://127.0.0.1:8765"
_SERVICE_RESTART = 1012
_END_OF_CERTIFICATE = "-----END CERTIFICATE-----"


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    """Whom to trust. By default, the system's authorities."""

    def __post_init__(self) -> None:
        # Left to the libraries, their error would quote the token.
        if self.token and not re.fullmatch(r"[!-~]+", self.token.strip()):
            raise DaemonError("a token has only ASCII characters, and no space")
        if self.tls and not self._base.startswith("https"):
            raise DaemonError(f"`tls` is for an https URL, not for {self.url}")

    @classmethod
    def of(cls, settings: AccessSettings, url: str | None, *rights: Right) -> Self:
        """For a command: by default, the daemon that the settings describe, with a token for one of the rights."""
        token = next(filter(None, map(settings.token_for, rights)), None)
        return cls(url, token) if url else cls(settings.local_url, token, local_trust(settings))

    @property
    def host(self) -> str:
        return urlsplit(self._base).hostname or ""

    def websocket(self, path: str, query: Mapping[str, object]) -> str:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return f"{re.sub('^http', 'ws', self._base)}{path}{'?' * bool(given)}{given}"

    @property
    def websocket_options(self) -> dict[str, Any]:
        # The environment's proxy cannot reach this machine's loopback, and should not see the token.
        options = {"additional_headers": self._headers, "max_size": None, "proxy": not is_loopback(self.host) or None}
        return options | ({"ssl": self.tls} if self.tls else {})

    @property
    def http_options(self) -> dict[str, Any]:
        """For httpx."""
        return {"base_url": self._base, "headers": self._headers, "trust_env": False, "verify": self.tls or True}

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Around any talk with the daemon: its failure becomes a `DaemonError`."""
        try:
            yield
        except InvalidStatus as error:
            response = error.response
            raise self._refusal(response.status_code, response.reason_phrase, bytes(response.body)) from error
        except httpx.HTTPStatusError as error:
            answer = error.response
            raise self._refusal(answer.status_code, answer.reason_phrase, answer.content) from error
        except ConnectionClosedError as error:
            if error.rcvd is None or error.rcvd.code != _SERVICE_RESTART:
                raise DaemonError(f"lost the connection to {self.url}: {error}") from error
        except (OSError, WebSocketException, httpx.HTTPError, httpx.InvalidURL) as error:
            raise DaemonError(f"cannot reach a daemon at {self.url}: {str(error) or 'no answer'}") from error

    @property
    def _base(self) -> str:
        base = re.sub("^ws", "http", self.url) if "://" in self.url else f"http://{self.url}"
        try:
            urlsplit(base).port  # noqa: B018 (parsed on demand)
        except ValueError as error:
            raise DaemonError(f"{self.url} is not a daemon's address: {error}") from None
        return re.sub(r"/v1/(events|listen)$", "", base.rstrip("/"))

    @property
    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token.strip()}"} if self.token else {}

    def _refusal(self, status: int, cause: str, body: bytes) -> DaemonRefusedError:
        with suppress(ValueError, LookupError, TypeError):  # A proxy's refusal is not our JSON.
            cause = json.loads(body)["detail"]
        return DaemonRefusedError(f"{self.url} refused with status {status}: {cause}", status)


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
