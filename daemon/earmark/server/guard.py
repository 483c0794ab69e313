"""Keeps foreign web pages, and strangers on the network, away from what the microphone hears."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from earmark.errors import SettingsError
from earmark.settings import Settings, is_loopback

_OPEN_PATHS = ("/", "/healthz", "/readyz")
_OPEN_PREFIX = "/static/"
"""The page itself holds no data, and asks for the token."""


def check_exposure(settings: Settings) -> None:
    if settings.token:
        return
    advice = "needs a token: set EARMARK_TOKEN, or `token` in config.toml"
    if not is_loopback(settings.host):
        raise SettingsError(f"listening on {settings.host or 'every address'} {advice}")
    if settings.public_hosts:
        raise SettingsError(f"public_hosts {advice}")


class Guard:
    """ASGI middleware. A refused WebSocket gets its HTTP status before any upgrade."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._token = settings.token.get_secret_value().encode() if settings.token else None
        self._public_names = {_hostname(host) for host in settings.public_hosts} - {""}
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
        self._origins |= {f"{s}://{host.lower()}" for host in settings.public_hosts for s in ("http", "https")}
        self._is_exposed = not is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> JSONResponse | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if not self._is_our_name(_hostname(host)):
            return JSONResponse({"detail": "this Host is not served; add it to public_hosts"}, 403)
        if origin is not None and origin.lower() not in {f"http://{host}", f"https://{host}", *self._origins}:
            return JSONResponse({"detail": "this Origin is not allowed; add it to allowed_origins"}, 403)
        path = request.scope["path"]
        if path not in _OPEN_PATHS and not path.startswith(_OPEN_PREFIX) and not self._has_token(request):
            return JSONResponse({"detail": "a valid token is needed"}, 401, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_our_name(self, name: str) -> bool:
        """A page can point its own DNS name at us, but cannot claim a bare address."""
        return is_loopback(name) or name in self._public_names or (self._is_exposed and _is_address(name))

    def _has_token(self, request: HTTPConnection) -> bool:
        if self._token is None:
            return True
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        # A browser cannot put a header on a WebSocket.
        offered = bearer if scheme.lower() == "bearer" else request.query_params.get("token", "")
        return hmac.compare_digest(offered.encode(), self._token)


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
