"""Loads the language models while everything else already runs."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from earmark.custom.language import CustomLanguage
from earmark.engine.models import load_first_model, load_second_opinion
from earmark.errors import ModelError
from earmark.language.model import LanguageModel
from earmark.live.runner import Runner
from earmark.monitoring.health import Condition, Health

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 15, 600

_Load = Callable[[Callable[[str], None]], LanguageModel]


async def load_language_model(runner: Runner, health: Health) -> None:
    """Calls need not wait for the second opinion."""
    settings = runner.engine.settings
    model = await _keep_trying(partial(load_first_model, settings), health, "language", "no language results")
    runner.use_language_model(model)
    name = "your own" if isinstance(model, CustomLanguage) else settings.language.model
    health.set("language", Condition(state="ok", message=f"language model: {name}"))
    if second := settings.language.second_opinion:
        load = partial(load_second_opinion, settings)
        runner.models.second_opinion = await _keep_trying(load, health, "second-opinion", "no second opinion")
        health.set("second-opinion", Condition(state="ok", message=f"second opinion: {second}"))


async def _keep_trying(load: _Load, health: Health, part: str, loss: str) -> LanguageModel:
    """So a daemon that started offline mends itself."""
    wait = _FIRST_RETRY_SECONDS
    while True:
        try:
            return await _load_in_background(load, health, part, quietly=wait > _FIRST_RETRY_SECONDS)
        except ModelError as error:
            health.set(part, Condition(state="failed", message=f"{loss}: {error}"))
            await asyncio.sleep(wait)
            wait = min(2 * wait, _LAST_RETRY_SECONDS)


def _load_in_background(load: _Load, health: Health, part: str, quietly: bool) -> "asyncio.Future[LanguageModel]":
    loop = asyncio.get_running_loop()
    loaded: Future[LanguageModel] = Future()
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
