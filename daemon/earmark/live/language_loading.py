"""Loads the language models while everything else already runs."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeAlias, TypeVar

from earmark.custom.language import CustomLanguage
from earmark.engine.models import (
    SECOND_OPINION,
    TRANSCRIPTS,
    WORDS,
    can_listen,
    load_first_model,
    load_listener,
    load_second_opinion,
    load_transcriber,
)
from earmark.errors import ModelError
from earmark.live.runner import Runner
from earmark.monitoring.health import Condition, Health

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 15, 600

T = TypeVar("T")
_Load: TypeAlias = Callable[[Callable[[str], None]], T]


async def load_language_model(runner: Runner, health: Health) -> None:
    """Calls wait for none but the first. The daemon is ready once it hears requests, or has failed to."""
    settings, models = runner.settings, runner.models
    model = await _keep_trying(partial(load_first_model, settings), health, "language", "no language results")
    runner.use_language_model(model)
    name = "your own" if isinstance(model, CustomLanguage) else settings.language.model
    ready = partial(health.set, "language", Condition(state="ok", message=f"language model: {name}"))

    async def listener() -> None:
        load = partial(load_listener, settings)
        loaded = await _keep_trying(load, health, WORDS, "requests and phrases are not heard", ready)
        models.listener = lambda: loaded
        health.set(WORDS, Condition(state="ok", message="requests and phrases can be heard"))
        if not settings.transcript.model:
            models.transcriber = models.listener
        ready()

    async def transcriber() -> None:
        load = partial(load_transcriber, settings)
        loaded = await _keep_trying(load, health, TRANSCRIPTS, "no transcripts")
        models.transcriber = lambda: loaded
        health.set(TRANSCRIPTS, Condition(state="ok", message=f"transcripts: {settings.transcript.model}"))

    async def second_opinion() -> None:
        load = partial(load_second_opinion, settings)
        models.second_opinion = await _keep_trying(load, health, SECOND_OPINION, "no second opinion")
        health.set(SECOND_OPINION, Condition(state="ok", message=f"second opinion: {second}"))

    if not (listens := can_listen(settings)):
        ready()
    second = settings.language.second_opinion
    wanted = {listener: listens, transcriber: settings.transcript.model, second_opinion: second}
    await asyncio.gather(*(load() for load, is_wanted in wanted.items() if is_wanted))


async def _keep_trying(
    load: _Load[T], health: Health, part: str, loss: str, on_failure: Callable[[], None] = lambda: None
) -> T:
    """So a daemon that started offline mends itself."""
    wait = _FIRST_RETRY_SECONDS
    while True:
        try:
            return await _load_in_background(load, health, part, quietly=wait > _FIRST_RETRY_SECONDS)
        except ModelError as error:
            health.set(part, Condition(state="failed", message=f"{loss}: {error}"))
            on_failure()
            await asyncio.sleep(wait)
            wait = min(2 * wait, _LAST_RETRY_SECONDS)


def _load_in_background(load: _Load[T], health: Health, part: str, quietly: bool) -> "asyncio.Future[T]":
    loop = asyncio.get_running_loop()
    loaded: Future[T] = Future()
    loaded.set_running_or_notify_cancel()

    def report(message: str) -> None:
        if not quietly and not loop.is_closed():  # On a retry, the cause of the failure says more.
            loop.call_soon_threadsafe(health.set, part, Condition(state="starting", message=message))

    def work() -> None:
        try:
            loaded.set_result(load(report))
        except Exception as error:
            loaded.set_exception(error)

    # An executor's thread would keep the daemon from stopping until the download had finished.
    threading.Thread(target=work, name="language-model", daemon=True).start()
    return asyncio.wrap_future(loaded)
