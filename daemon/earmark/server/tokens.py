"""Which token opens which endpoint."""

import base64
import hmac
import re
from contextlib import suppress
from typing import get_args

from starlette.requests import HTTPConnection

from earmark.settings import Right, Settings

RIGHTS: frozenset[Right] = frozenset(get_args(Right))

_RULES: tuple[tuple[str, frozenset[Right]], ...] = (
    (r"\w+ /v1/(speakers(/.*)?|streams/[^/]+/speakers/?)", frozenset({"voices"})),
    (r"WS /v1/(events|spectrogram)/?", frozenset({"events"})),
    (r"GET /(openapi\.json|v1/languages|v1/events/schema)", RIGHTS),
    (r"GET /v1/streams/[^/]+/decision/?", frozenset({"events", "audio"})),  # A switch asks where its call goes.
    (r"(GET|HEAD) .*", frozenset({"events"})),
    (r".*", frozenset({"audio"})),
)
"""The first that fits a request names the rights of which it needs one."""


def rights_needed(request: HTTPConnection) -> frozenset[Right]:
    line = f"{request.scope.get('method', 'WS')} {request.scope['path']}"
    # The router lets a path end in a newline.
    return next(rights for rule, rights in _RULES if re.fullmatch(rf"(?s){rule}\n?", line))


def rights_held(request: HTTPConnection, settings: Settings) -> frozenset[Right]:
    if not settings.has_tokens:
        return RIGHTS
    offered = _offered(request)
    return frozenset(
        right
        for right in RIGHTS
        for token in (settings.token, *getattr(settings.tokens, right))
        if token and hmac.compare_digest(offered, token.get_secret_value().encode())
    )


def _offered(request: HTTPConnection) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.encode("latin-1")  # The bytes as they were sent.
    if scheme.lower() == "basic":  # All that Asterisk and jambonz can send. The token is the password.
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    # A browser cannot put a header on a WebSocket.
    return request.query_params.get("token", "").encode()
