"""uvicorn, set up to leave signals and logs to the daemon."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn

from earmark.server.app import create_app
from earmark.server.keepalive import ImpatientHttp, PatientWebSocket
from earmark.server.services import Services
from earmark.server.tls import Certificate


class WebServer(uvicorn.Server):
    """Serves until `should_exit` is set."""

    def __init__(self, services: Services, certificate: Certificate | None) -> None:
        limits = services.settings.limits
        http: Any = partial(ImpatientHttp, limits.idle_seconds)  # uvicorn only ever calls the class.
        config = uvicorn.Config(
            create_app(services),
            http=http,
            ws=PatientWebSocket,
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

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
