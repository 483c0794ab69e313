"""What the endpoints work with."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute

from earmark.server.health import Health
from earmark.server.hub import Hub
from earmark.server.runner import Runner
from earmark.server.switchboard import Switchboard
from earmark.settings import Settings


class Cluster:
    """The other replicas. This is a daemon that works alone; `cluster.join` puts a `Replica` in its place."""

    routes: Sequence[BaseRoute] = ()
    """Tried first. They take the requests that other replicas must answer."""

    def has_room(self) -> bool:
        """Whether another replica would take a call."""
        return False

    async def catch_up(self, stream: str, *, is_known: bool) -> None:
        """Bring the hub up to date on the stream that it shows, or else on any of that id. Raises `ClusterError`."""

    def using_voices(self, *, to_change: bool = False) -> AbstractAsyncContextManager[None]:
        """The store is the cluster's latest within, and the cluster has any change afterwards."""
        return nullcontext()

    async def leave(self) -> None:
        """After every stream has ended."""


@dataclass
class Services:
    settings: Settings
    hub: Hub
    runner: Runner
    health: Health
    group: asyncio.TaskGroup
    zeromq_address: str | None = None
    cluster: Cluster = field(default_factory=Cluster)
    on_reload: set[Callable[[], None]] = field(default_factory=set)
    """Called when new settings are in force."""
    _jobs: set[asyncio.Task[None]] = field(default_factory=set)
    _sources: set[asyncio.Task[None]] = field(default_factory=set)
    switchboard: Switchboard = field(init=False)

    def __post_init__(self) -> None:
        self.switchboard = Switchboard(self.settings, self.hub, self.runner)

    def spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a job until it finishes or the daemon stops. If it raises, the daemon stops."""
        task = self.group.create_task(job)
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)
        return task

    def spawn_source(self, part: str, job: Coroutine[Any, Any, None]) -> None:
        """Run one of the daemon's own sources, until it begins to stop. One that raises takes nothing else with it."""

        def finished(task: asyncio.Task[None]) -> None:
            self._sources.remove(task)
            if not task.cancelled() and (error := task.exception()):
                self.health.crashed(part, error)

        self._sources.add(task := asyncio.create_task(job))
        task.add_done_callback(finished)

    def cancel_sources(self) -> None:
        for task in self._sources:
            task.cancel()

    def cancel_jobs(self) -> None:
        for task in self._jobs:
            task.cancel()


async def _services(request: HTTPConnection) -> Services:
    services: Services = request.app.state.services
    return services


Injected = Annotated[Services, Depends(_services)]
