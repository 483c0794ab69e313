"""Keeps foreign web pages, strangers on the network and other accounts away from what the microphone hears."""

import asyncio
import ipaddress
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from earmark.access.accounts import is_from_own_account
from earmark.access.tokens import IS_OWNER, is_private, rights_held, rights_needed
from earmark.common.settings import is_loopback
from earmark.http.settings import HttpSettings
from earmark.telephony.twilio import is_signed

_OPEN_PATHS = ("/", "/healthz", "/readyz")
_OPEN_PREFIX = "/static/"
"""The page itself holds no data, and asks for the token."""
_TWILIO_PATHS = ("/v1/twilio", "/v1/twilio/route")
"""These call `check_twilio` themselves, because the signature covers the body."""
_OWNER_ONLY = (
    "the history, the voices and live spectrograms are for the daemon's own account; anyone else needs the "
    "owner_token of its settings, which a system service keeps in /etc/earmark/owner-token.env"
)


def check_twilio(request: HTTPConnection, settings: HttpSettings, form: Iterable[tuple[str, str]] = ()) -> None:
    """Twilio cannot send our token, so its signature counts as one. Once it has a key, one of them is needed."""
    key = settings.twilio.auth_token
    if (settings.has_tokens or not key) and "audio" in rights_held(request, settings):
        return
    if not key:
        if rights_held(request, settings):
            raise HTTPException(403, _lacking(request))
        raise HTTPException(401, "a valid token is needed, or twilio.auth_token in the settings")
    # Twilio signs the URL that it was given, and a proxy hides that from us.
    scheme = "ws" if request.scope["type"] == "websocket" else "http"
    hosts = {request.headers.get("host", ""), *settings.public_hosts}
    hosts |= {variant for host in hosts for variant in (_hostname(host), f"{_hostname(host)}:443")}
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    urls = [
        f"{scheme}{secure}://{host}{path}{slash}{'?' * bool(query)}{query}"
        for host in hosts
        for secure in ("s", "")
        for slash in ("", "/")
    ]
    if not is_signed(request.headers.get("x-twilio-signature", ""), key.get_secret_value(), urls, form):
        raise HTTPException(403, "X-Twilio-Signature is missing or wrong; check twilio.auth_token and public_hosts")


def may_read_text(request: HTTPConnection, settings: HttpSettings, *, is_asking: bool = False) -> bool:
    """A token for sending audio does not show what is said in it. Whoever `is_asking` for that is told so."""
    if not (may_read := "events" in rights_held(request, settings)) and is_asking:
        raise HTTPException(403, "transcripts need a token from tokens.events too")
    return may_read


def is_admitted(request: HTTPConnection, settings: HttpSettings) -> bool:
    """Whether the credentials of a request without a body hold."""
    if request.scope["path"] not in _TWILIO_PATHS:
        return _is_open(request.scope["path"]) or not _token_refusal(request, settings)
    try:
        check_twilio(request, settings)
    except HTTPException:
        return False
    return True


class Guard:
    """ASGI middleware. A refused WebSocket gets its HTTP status before any upgrade."""

    def __init__(self, app: ASGIApp, current_settings: Callable[[], HttpSettings]) -> None:
        self._app = app
        self._current_settings = current_settings
        settings = current_settings()
        self._public_names = {_hostname(host) for host in (settings.host, *settings.public_hosts)} - {""}
        self._origins = {*map(_canonical, settings.allowed_origins), *_origins_of(*settings.public_hosts)}
        self._is_exposed = not is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if is_private(request := HTTPConnection(scope)) and not self._current_settings().has_tokens:
            scope[IS_OWNER] = await asyncio.to_thread(is_from_own_account, request)
        return await (self.refusal(request) or self._app)(scope, receive, send)

    def refusal(self, request: HTTPConnection) -> JSONResponse | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if not self._is_our_name(_hostname(host)):
            return JSONResponse({"detail": "this Host is not served; add it to public_hosts"}, 403)
        if origin is not None and not self._is_our_origin(origin.lower(), host):
            return JSONResponse({"detail": "this Origin is not allowed; add it to allowed_origins"}, 403)
        path = request.scope["path"]
        return None if _is_open(path) or path in _TWILIO_PATHS else _token_refusal(request, self._current_settings())

    def _is_our_name(self, name: str) -> bool:
        """A page can point its own DNS name at us, but cannot claim a bare address."""
        return is_loopback(name) or name in self._public_names or (self._is_exposed and _is_address(name))

    def _is_our_origin(self, origin: str, host: str) -> bool:
        scheme, _, address = origin.partition("://")
        if scheme in ("ws", "wss"):  # No page has such an origin. FreeSWITCH's mod_audio_stream sends one.
            return self._is_our_name(_hostname(address))
        return _canonical(origin) in self._origins | _origins_of(host)


def _origins_of(*hosts: str) -> set[str]:
    return {_canonical(f"{scheme}://{host}") for host in hosts for scheme in ("http", "https")}


def _canonical(origin: str) -> str:
    """A scheme's default port may be written or left out."""
    origin = origin.lower().rstrip("/")
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))


def _is_open(path: str) -> bool:
    return path in _OPEN_PATHS or path.startswith(_OPEN_PREFIX)


def _token_refusal(request: HTTPConnection, settings: HttpSettings) -> JSONResponse | None:
    if not (rights := rights_held(request, settings)):
        detail = "a valid token is needed" if settings.has_tokens else _OWNER_ONLY
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
    if rights.isdisjoint(rights_needed(request)):
        return JSONResponse({"detail": _lacking(request)}, 403)
    return None


def _lacking(request: HTTPConnection) -> str:
    return f"this needs a token from {' or '.join(f'tokens.{right}' for right in sorted(rights_needed(request)))}"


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
