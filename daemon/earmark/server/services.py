"""What the endpoints work with."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends
from starlette.requests import HTTPConnection

from earmark.server.health import Health
from earmark.server.hub import Hub
from earmark.server.runner import Runner
from earmark.server.switchboard import Switchboard
from earmark.settings import Settings


@dataclass
class Services:
    settings: Settings
    hub: Hub
    runner: Runner
    health: Health
    group: asyncio.TaskGroup
    zeromq_address: str | None = None
    _jobs: set[asyncio.Task[None]] = field(default_factory=set)
    switchboard: Switchboard = field(init=False)

    def __post_init__(self) -> None:
        self.switchboard = Switchboard(self.settings, self.hub, self.runner)

    def spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a job until it finishes or the daemon stops. If it raises, the daemon stops."""
        task = self.group.create_task(job)
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)
        return task

    def cancel_jobs(self) -> None:
        for task in self._jobs:
            task.cancel()


async def _services(request: HTTPConnection) -> Services:
    services: Services = request.app.state.services
    return services


Injected = Annotated[Services, Depends(_services)]
