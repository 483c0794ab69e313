"""Keeps the daemon's workers running, and stands in for their drivers."""

import asyncio
import logging
import os
import re
import signal
from collections.abc import Awaitable
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from earmark.common.backoff import Backoff
from earmark.common.tasks import race
from earmark.engine.loaders import OPTIONAL
from earmark.live.driver import Driver, Method, P, T
from earmark.live.runner import Runner
from earmark.live.workers.channel import Channel, Command, Reply
from earmark.live.workers.fork_server import ForkServer
from earmark.live.workers.worker import HEARTBEAT_SECONDS, Heartbeat
from earmark.monitoring import metrics
from earmark.monitoring.health import Condition, Health

log = logging.getLogger(__name__)

_MISSED_HEARTBEATS = 5
"""They are counted in the daemon's own checks, so that a suspended machine kills no worker."""
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 60


class RemoteDriver:
    """The `DriverHandle` of a worker."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._numbers = channel, count()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._is_dead = False

    def tell(self, method: Method[P, None], *arguments: P.args, **options: P.kwargs) -> None:
        self._channel.send(Command(method, arguments, options))

    async def ask(self, method: Method[P, Awaitable[T]], *arguments: P.args, **options: P.kwargs) -> T | None:
        if self._is_dead:
            return None
        answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self._awaited[number := next(self._numbers)] = answer
        self._channel.send(Command(method, arguments, options, number))
        return await asyncio.shield(answer)

    def notice_answer(self, answer: Reply) -> None:
        self._awaited.pop(answer.number).set_result(answer.value)

    def notice_death(self) -> None:
        self._is_dead = True
        for number in [*self._awaited]:
            self.notice_answer(Reply(number, None))


class Supervisor:
    def __init__(self, server: ForkServer, runner: Runner, health: Health) -> None:
        self._server, self._runner, self._health = server, runner, health
        self._wanted = runner.settings.worker_count
        self._missed: dict[int, int] = {}
        """Heartbeats, by each worker's process id."""
        metrics.WORKERS.set_function(lambda: len(runner.workers))
        metrics.WORKER_MEMORY.set_function(lambda: sum(map(_memory_share, (server.pid, *self._missed))))

    async def run(self) -> None:
        """Workers load only the models that the daemon has, which are therefore cached."""
        self._health.set("workers", Condition(state="starting", message=f"starting {self._wanted} workers"))
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._wanted):
                tasks.create_task(self._keep_one())
            while True:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                self._kill_the_hung()

    async def _keep_one(self) -> None:
        backoff = Backoff(_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS)
        while True:
            try:
                channel = await Channel.over(self._server.start_worker(self._optional_models))
            except OSError as error:
                cause = f"no worker can start until the daemon is restarted: {error.strerror}"
            else:
                with closing(channel):
                    pid = await self._follow(channel)
                cause = f"worker {pid} has died, and is being replaced" if pid else "a worker did not start"
                if pid:
                    backoff.reset()
            self._health.set("workers", Condition(state="failed", message=cause))
            await asyncio.sleep(backoff.next_wait())

    async def _follow(self, channel: Channel) -> int | None:
        """Until the worker dies. Returns its process id, if it ever started."""
        runner, messages = self._runner, aiter(channel)
        if not (first := await anext(messages, None)):
            return None
        pid: int = first.pid
        driver, self._missed[pid] = RemoteDriver(channel), 0

        async def listen() -> None:
            async for message in messages:
                if isinstance(message, Heartbeat):
                    self._missed[pid] = 0
                    metrics.WORKER_CPU.inc(message.cpu_seconds)
                elif isinstance(message, Reply):
                    driver.notice_answer(message)
                else:
                    runner.deliver(message, driver)

        await race(listen(), self._enlist(driver))
        del self._missed[pid]
        metrics.WORKER_DEATHS.inc()
        driver.notice_death()
        with suppress(ValueError):
            runner.workers.remove(driver)
        runner.abandon(driver)
        return pid

    async def _enlist(self, driver: RemoteDriver) -> None:
        """It has the voices, settings and models of an earlier time, and is kept up to date. Never returns."""
        runner, shared = self._runner, None
        while shared is not runner.models.registry.gallery:
            shared = runner.models.registry.gallery
            await driver.ask(Driver.refresh_voices)
        driver.tell(Driver.reconfigure, runner.settings, runner.models.prompts)
        runner.workers.append(driver)
        if len(runner.workers) == self._wanted:
            self._health.set("workers", Condition(state="ok", message=f"workers: {self._wanted}"))
        loaded: list[str] = []
        while True:
            if loaded != self._optional_models:
                await driver.ask(Driver.load_optional_models, loaded := self._optional_models)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    @property
    def _optional_models(self) -> list[str]:
        return [name for name in OPTIONAL if (part := self._health.parts.get(name)) and part.state == "ok"]

    def _kill_the_hung(self) -> None:
        for pid in self._missed:
            self._missed[pid] += 1
            if self._missed[pid] > _MISSED_HEARTBEATS:
                log.error("worker %d does not answer, and is killed", pid)
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _memory_share(pid: int) -> int:
    """Its proportional set size, in which pages that several processes share count once in all."""
    with suppress(OSError):
        if found := re.search(r"Pss:\s+(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text()):
            return 1024 * int(found[1])
    return 0
