"""uvicorn, set up to leave signals and logs to the daemon."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from earmark.access.tls import Certificate
from earmark.http.app import create_app
from earmark.http.idle import IdleTimeout, abort_closing, tracking_requests
from earmark.http.services import Services

_SILENT_PEER_SECONDS, _GOODBYE_SECONDS = 60, 0.4


class WebServer(uvicorn.Server):
    def __init__(self, services: Services, certificate: Certificate | None) -> None:
        limits = services.settings.limits
        # uvicorn only ever calls these classes.
        http: Any = partial(IdleTimeout, H11Protocol, limits.idle_seconds, False)
        ws: Any = partial(IdleTimeout, WebSocketsSansIOProtocol, _SILENT_PEER_SECONDS, True)
        config = uvicorn.Config(
            tracking_requests(create_app(services)),
            http=http,
            ws=ws,
            ws_ping_interval=_SILENT_PEER_SECONDS / 3,
            ws_ping_timeout=None,
            ws_max_size=limits.message_mebibytes << 20,
            ws_per_message_deflate=False,
            ssl_context_factory=(lambda *_: certificate.context) if certificate else None,
            lifespan="off",
            log_config=None,
            log_level="warning",  # Below this, it logs URLs, which may hold the token.
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)

    def stop(self) -> None:
        self.should_exit = True
        asyncio.get_running_loop().call_later(_GOODBYE_SECONDS, abort_closing)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
