"""What the endpoints work with."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Annotated, Any

from fastapi import Depends
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute

from earmark.history.questions import A, Answers, Question, R
from earmark.history.recorder import Recorder
from earmark.history.store import HistoryStore
from earmark.http.settings import HttpSettings
from earmark.ingest.admission import CallAdmission
from earmark.ingest.sources import Sources
from earmark.live.runner import Runner
from earmark.monitoring.health import Health


class Cluster:
    """The other replicas. This is a daemon that works alone; in a cluster, a `Replica` takes its place."""

    routes: Sequence[BaseRoute] = ()
    """Tried first. They take the requests that other replicas must answer."""

    def has_room(self) -> bool:
        """Whether another replica would take a call."""
        return False

    async def catch_up(self, stream: str, *, is_known: bool) -> None:
        """Bring the hub up to date on the stream that it shows, or else on any of that id. Raises `ClusterError`."""

    async def ask_histories(self, question: Question[A, R], argument: A) -> Answers[R]:
        """The other replicas' answers."""
        return Answers([])

    def using_voices(self, *, to_change: bool = False) -> AbstractAsyncContextManager[None]:
        """The store is the cluster's latest within, and the cluster has any change afterwards."""
        return nullcontext()

    async def tell_of_naming(self, stream: str, voice: str, name: str) -> None:
        """A voice of one of this daemon's streams has been enrolled."""

    async def leave(self) -> None:
        """After every stream has ended."""


class Services:
    def __init__(
        self,
        settings: HttpSettings,
        runner: Runner,
        admission: CallAdmission,
        store: HistoryStore,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.settings, self.runner, self.admission, self._tasks = settings, runner, admission, tasks
        self.hub, self.registry, self.health = runner.hub, runner.models.registry, Health()
        self.sources, self.cluster = Sources(runner, self.health), Cluster()
        self.history = Recorder(settings.history, store, runner, self.health)
        self.zeromq_address: str | None = None
        self.audiosocket_port: int | None = None
        self.sip_port: int | None = None
        self.on_reload: set[Callable[[], None]] = set()
        """Called when new settings are in force."""
        self._jobs: set[asyncio.Task[None]] = set()

    def spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a job until it finishes or the daemon stops. If it raises, the daemon stops."""
        self._jobs.add(task := self._tasks.create_task(job))
        task.add_done_callback(self._jobs.discard)
        return task

    def cancel_jobs(self) -> None:
        for task in self._jobs:
            task.cancel()


async def _services(request: HTTPConnection) -> Services:
    services: Services = request.app.state.services
    return services


Injected = Annotated[Services, Depends(_services)]
