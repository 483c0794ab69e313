"""Loads the language model while everything else already runs."""

import asyncio
import threading
from concurrent.futures import Future

from earmark.custom.language import CustomLanguage
from earmark.errors import ModelError
from earmark.language.cache import load_whisper
from earmark.language.whisper import Whisper
from earmark.server.health import Condition, Health
from earmark.server.runner import Runner
from earmark.settings import Settings

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 15, 600


async def load_language_model(settings: Settings, runner: Runner, health: Health) -> None:
    """Keeps trying, so a daemon that started offline mends itself."""
    wait = _FIRST_RETRY_SECONDS
    while True:
        try:
            runner.use_whisper(
                model := await _load_in_background(settings, health, quietly=wait > _FIRST_RETRY_SECONDS)
            )
        except ModelError as error:
            health.set("language", Condition(state="failed", message=f"no language results: {error}"))
            await asyncio.sleep(wait)
            wait = min(2 * wait, _LAST_RETRY_SECONDS)
        else:
            name = "your own" if isinstance(model, CustomLanguage) else settings.language.model
            health.set("language", Condition(state="ok", message=f"language model: {name}"))
            return


def _load_in_background(settings: Settings, health: Health, quietly: bool) -> "asyncio.Future[Whisper]":
    loop = asyncio.get_running_loop()
    loaded: Future[Whisper] = Future()
    loaded.set_running_or_notify_cancel()

    def report(message: str) -> None:
        if not quietly and not loop.is_closed():  # On a retry, the cause of the failure says more.
            loop.call_soon_threadsafe(health.set, "language", Condition(state="starting", message=message))

    def load() -> None:
        try:
            loaded.set_result(load_whisper(settings, report))
        except Exception as error:
            loaded.set_exception(error)

    # An executor's thread would keep the daemon from stopping until the download had finished.
    threading.Thread(target=load, name="language-model", daemon=True).start()
    return asyncio.wrap_future(loaded)
