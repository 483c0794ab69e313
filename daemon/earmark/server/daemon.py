"""Starts the daemon's parts in order, and stops them so that every stream gets its `end`."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import uvicorn

from earmark.errors import DaemonError, StoreError
from earmark.server import cluster, logs, systemd, webhooks, zeromq
from earmark.server.audiosocket import serve_audiosocket
from earmark.server.guard import check_exposure
from earmark.server.health import Condition, Health
from earmark.server.hub import Hub
from earmark.server.language import load_language_model
from earmark.server.ports import address_of, audiosocket_listener, http_listener
from earmark.server.reload import Reloader
from earmark.server.runner import Runner
from earmark.server.services import Services
from earmark.server.signals import Signals
from earmark.server.speakers import check_routes, follow_store
from earmark.server.tls import Certificate
from earmark.server.web import WebServer
from earmark.settings import Settings
from earmark.sources import check_sources, start_sources
from earmark.speakers.roster import Roster
from earmark.voice.model import VoiceModel

log = logging.getLogger(__name__)

_CACHED_LOAD_SECONDS = 2
_ASKING_SECONDS = 3
_LAST_LOOKS_SECONDS = 30
_CLOSING_SECONDS = 50
"""More than all the waits after the drain come to."""


class _Ports(NamedTuple):
    http: socket.socket
    certificate: Certificate | None
    audiosocket: socket.socket | None
    publisher: zeromq.Publisher | None


def serve(settings: Settings, config: Path | None = None, read_settings: Callable[[], Settings] | None = None) -> None:
    """Run until SIGINT or SIGTERM. At SIGHUP, `read_settings` gives the new settings, from the same file."""
    reloader = Reloader(config, read_settings or (lambda: settings))
    logs.configure(settings.log)
    log.info("settings: %s", config.absolute() if config else "no config.toml was found")
    check_exposure(settings)
    webhooks.signing_key(settings.webhook)
    check_sources(settings.sources)
    certificate = Certificate.of(settings.tls)
    cluster.check(settings.cluster)
    voice_model, hub = VoiceModel(settings.voice_model), Hub()
    runner = Runner(voice_model, Roster(settings), settings, hub)
    with suppress(StoreError):  # `follow_store` reports it. Calls can be routed without names.
        runner.roster.refresh()
    hub.sinks.append(logs.record)
    with ExitStack() as stack:
        ports = _Ports(
            stack.enter_context(http_listener(settings)),
            certificate,
            stack.enter_context(audiosocket_listener(settings)),
            stack.enter_context(zeromq.publishing(hub, settings)),
        )
        loop = stack.enter_context(asyncio.Runner(loop_factory=uvicorn.Config("", log_config=None).get_loop_factory()))
        try:
            loop.run(_run(settings, reloader, runner, hub, ports))
        except ExceptionGroup:
            log.critical("the daemon has crashed; this is a bug in Earmark", exc_info=True)
            raise SystemExit(1) from None


async def _run(settings: Settings, reloader: Reloader, runner: Runner, hub: Hub, ports: _Ports) -> None:
    async with webhooks.posting(hub, runner, settings), asyncio.TaskGroup() as group:
        services = Services(
            settings, hub, runner, Health(), group, ports.publisher.address if ports.publisher else None
        )
        services.on_reload |= {partial(check_routes, services), partial(_guard_zeromq, services, ports.publisher)}
        signals = Signals(on_reload=lambda: services.spawn(reloader.reload(services, ports.certificate)))
        running = group.create_task(runner.run())
        loading = services.spawn(load_language_model(settings, runner, services.health))
        services.spawn(follow_store(services))
        cluster.join(services)
        web = WebServer(services, ports.certificate)
        # A cached model is worth a moment: the first streams then miss no look.
        await asyncio.wait([loading], timeout=_CACHED_LOAD_SECONDS)
        start_sources(services)
        if ports.audiosocket:
            log.info("AudioSocket: %s", address_of(ports.audiosocket))
            services.spawn(serve_audiosocket(services.switchboard, ports.audiosocket))
        log.info("live view: %s://%s/", settings.scheme, address_of(ports.http))
        log.info("ZeroMQ: %s", services.zeromq_address or "off")
        serving = group.create_task(web.serve([ports.http]))
        services.spawn(systemd.keep_informed(services.health))

        await signals.stop.wait()
        await _drain(services, signals.hurry)
        await _end_streams(services)
        await _let_routers_ask(runner, signals.hurry)
        web.should_exit = True
        await serving
        await cluster.leave(services)
        services.cancel_jobs()
        running.cancel()
    log.info("stopped")


def _guard_zeromq(services: Services, publisher: zeromq.Publisher | None) -> None:
    try:
        if publisher:
            publisher.reconfigure(services.settings)
    except DaemonError as error:
        services.health.set("zeromq", Condition(state="failed", message=str(error)))


async def _drain(services: Services, hurry: asyncio.Event) -> None:
    """Our own sources stop at once. Other people's streams get time to finish, and their routers to ask."""
    seconds = 0 if hurry.is_set() else services.settings.drain_seconds
    log.info("stopping: open calls have %g s to finish", seconds)
    systemd.notify(STOPPING=1, EXTEND_TIMEOUT_USEC=round((seconds + _CLOSING_SECONDS) * 1e6))
    services.health.is_stopping = True
    services.runner.stop_admitting()
    services.cancel_sources()
    waits = [asyncio.create_task(services.runner.until_idle()), asyncio.create_task(hurry.wait())]
    await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()


async def _end_streams(services: Services) -> None:
    try:
        await asyncio.wait_for(services.runner.drain(), _LAST_LOOKS_SECONDS)
    except TimeoutError:
        log.error("stopping without some streams' `end`: their last looks took over %d s", _LAST_LOOKS_SECONDS)
    await services.switchboard.until_hung_up(patience=2)
    await services.hub.close(patience=1)


async def _let_routers_ask(runner: Runner, hurry: asyncio.Event) -> None:
    """Twilio and jambonz ask for a call's route only after its media has closed."""
    with suppress(TimeoutError):
        await asyncio.wait_for(hurry.wait(), runner.call_ended_at + _ASKING_SECONDS - time.monotonic())
