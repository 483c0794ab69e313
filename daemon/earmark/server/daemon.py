"""Starts the daemon's parts in order, and stops them so that every stream gets its `end`."""

import asyncio
import logging
import os
import socket
from contextlib import ExitStack, suppress
from types import FrameType

import uvicorn

from earmark.errors import DaemonError
from earmark.server import cluster, webhooks, zeromq
from earmark.server.app import create_app
from earmark.server.audiosocket import serve_audiosocket
from earmark.server.guard import check_exposure
from earmark.server.health import Health
from earmark.server.hub import Hub
from earmark.server.keepalive import PatientWebSocket
from earmark.server.language import load_language_model
from earmark.server.runner import Runner
from earmark.server.services import Services
from earmark.server.speakers import follow_store
from earmark.settings import Settings
from earmark.sources import check_sources, start_sources
from earmark.speakers.roster import Roster
from earmark.voice.model import VoiceModel

log = logging.getLogger(__name__)

LARGEST_MESSAGE_BYTES = 16 << 20
_CACHED_LOAD_SECONDS = 2
_DRAIN_SECONDS = 10


def serve(settings: Settings) -> None:
    """Run until SIGINT or SIGTERM."""
    check_exposure(settings)
    webhooks.signing_key(settings.webhook)
    check_sources(settings.sources)
    voice_model, hub = VoiceModel(settings.voice_model), Hub()
    runner = Runner(voice_model, Roster(settings), settings, hub)
    runner.roster.refresh()
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port, "--port or --host"))
        audiosocket = None
        if (port := settings.calls.audiosocket_port) is not None:
            audiosocket = stack.enter_context(_listen(settings.calls.host, port, "--audiosocket or calls.host"))
        publisher = None
        if settings.zeromq.enabled:
            next_port = settings.port and settings.port + 1
            publisher = stack.enter_context(zeromq.publishing(hub, settings.zeromq, next_port))
        loop = stack.enter_context(asyncio.Runner(loop_factory=uvicorn.Config("").get_loop_factory()))
        loop.run(_run(settings, runner, hub, listener, audiosocket, publisher))


async def _run(
    settings: Settings,
    runner: Runner,
    hub: Hub,
    listener: socket.socket,
    audiosocket: socket.socket | None,
    publisher: str | None,
) -> None:
    async with webhooks.posting(hub, runner, settings.webhook), asyncio.TaskGroup() as group:
        services = Services(settings, hub, runner, Health(), group, publisher)
        running = group.create_task(runner.run())
        loading = services.spawn(load_language_model(settings, runner, services.health))
        services.spawn(follow_store(runner.roster, services.health))
        cluster.join(services)
        server = _Server(services)
        # A cached model is worth a moment: the first streams then miss no look.
        await asyncio.wait([loading], timeout=_CACHED_LOAD_SECONDS)
        start_sources(services)
        if audiosocket:
            log.info("AudioSocket: %s", _address(audiosocket))
            services.spawn(serve_audiosocket(services.switchboard, audiosocket))
        log.info("live view: http://%s/", _address(listener))
        log.info("ZeroMQ: %s", publisher or "off")
        await server.serve([listener])
        await cluster.leave(services)
        services.cancel_jobs()
        running.cancel()


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listen(host: str, port: int, options: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise DaemonError(f"cannot listen on {host}:{port}: {cause}; choose another {options}") from error


class _Server(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        config = uvicorn.Config(
            create_app(services),
            ws=PatientWebSocket,
            ws_max_size=LARGEST_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            lifespan="off",
            log_config=None,
            log_level="warning",  # Below this, it logs URLs, which may hold the token.
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
        super().__init__(config)
        self._services = services

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own would raise the signal again afterwards, and a clean stop would look like a crash."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._services.cancel_jobs()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._services.runner.drain(), _DRAIN_SECONDS)
        await self._services.switchboard.until_hung_up(patience=2)
        await self._services.hub.close(patience=1)
        await super().shutdown(sockets)
