"""Loads the language models while everything else already runs."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from earmark.common.backoff import Backoff
from earmark.engine.loaders import LANGUAGE, LOADERS, OPTIONAL, SECOND_OPINION, TRANSCRIPTS, WORDS, expects_transcripts
from earmark.errors import ModelError
from earmark.live.runner import Runner
from earmark.models.preparing import Load, load_without_stalling
from earmark.monitoring.health import Condition, Health

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 15, 600

T = TypeVar("T")


async def load_language_model(runner: Runner, health: Health) -> None:
    """Calls wait for none but the first. The daemon is ready once it has or lacks the others that routing uses."""
    settings, models = runner.settings, runner.models
    first = partial(load_without_stalling, partial(LOADERS[LANGUAGE].load, settings))
    runner.use_language_model(await _keep_trying(first, health, LANGUAGE))
    gain = "language model: your own" if models.custom.language else LOADERS[LANGUAGE].gain.format(settings)
    wanted = [name for name in OPTIONAL if LOADERS[name].is_of_use(settings)]
    has_second = models.has_second_opinion(settings, settings.all_candidates)
    awaited = {name for name in wanted if name == WORDS or (name == SECOND_OPINION and has_second)}

    def go_on(name: str = "") -> None:
        awaited.discard(name)
        if not awaited:
            health.set(LANGUAGE, Condition(state="ok", message=gain))

    async def load(name: str) -> None:
        def note_tried() -> None:
            go_on(name)
            if name == TRANSCRIPTS:
                runner.has_tried_transcriber.set()

        if name == TRANSCRIPTS and not expects_transcripts(settings):
            await runner.has_had_transcripts.wait()
        if name == SECOND_OPINION and not has_second:
            await runner.has_had_candidates.wait()
        on_delay = go_on if name == WORDS else partial(go_on, name)  # Only requests are worth a download's wait.
        await _keep_trying(partial(models.optional.load, name), health, name, note_tried, on_delay)
        health.set(name, Condition(state="ok", message=LOADERS[name].gain.format(settings)))
        note_tried()

    go_on()
    if TRANSCRIPTS not in wanted:
        runner.has_tried_transcriber.set()
    await asyncio.gather(*map(load, wanted))


async def _keep_trying(
    load: Load[T],
    health: Health,
    part: str,
    on_failure: Callable[[], None] = lambda: None,
    on_delay: Callable[[], None] = lambda: None,
) -> T:
    """So a daemon that started offline mends itself. There is a delay if the model is not in the cache."""
    backoff, has_failed = Backoff(_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS), False

    def report(message: str) -> None:
        if not has_failed:  # On a retry, the cause of the failure says more.
            health.set(part, Condition(state="starting", message=message))
        on_delay()

    while True:
        try:
            return await _load_in_background(load, report)
        except ModelError as error:
            health.set(part, Condition(state="failed", message=f"{LOADERS[part].loss}: {error}"))
            on_failure()
            has_failed = True
            await asyncio.sleep(backoff.next_wait())


def _load_in_background(load: Load[T], report: Callable[[str], None]) -> "asyncio.Future[T]":
    loop = asyncio.get_running_loop()
    loaded: Future[T] = Future()
    loaded.set_running_or_notify_cancel()

    def report_on_loop(message: str) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(report, message)

    def work() -> None:
        try:
            loaded.set_result(load(report_on_loop))
        except Exception as error:
            loaded.set_exception(error)

    # An executor's thread would keep the daemon from stopping until the download had finished.
    threading.Thread(target=work, name="language-model", daemon=True).start()
    return asyncio.wrap_future(loaded)
