"""Puts new settings in force while the daemon runs: all that can change, or none."""

import asyncio
import logging
from collections.abc import Callable
from pathlib import Path

from earmark.errors import EarmarkError, SettingsError
from earmark.server.health import Condition
from earmark.server.services import Services
from earmark.server.tls import Certificate
from earmark.settings import Settings
from earmark.settings_file import read_tables, read_text, sets_something
from earmark.vad.prompts import Prompts

log = logging.getLogger(__name__)

RELOADABLE = ("languages", "routes", "decision", "twilio", "jambonz", "token", "tokens", "max_streams", "drain_seconds")


class Reloader:
    def __init__(self, config: Path | None, load: Callable[[], Settings]) -> None:
        self._config, self._load = config, load
        self._text = read_text(config) if config and sets_something(read_tables(config)) else ""
        """Of the file that is in force, unless that sets nothing."""
        self._reloading = asyncio.Lock()

    async def reload(self, services: Services, certificate: Certificate | None) -> None:
        async with self._reloading:
            services.health.parts.pop("settings", None)  # The same fault again is still an answer, and is logged.
            try:
                await self._reload(services, certificate)
            except EarmarkError as error:
                services.health.set("settings", Condition(state="failed", message=f"keeping the old settings: {error}"))

    async def _reload(self, services: Services, certificate: Certificate | None) -> None:
        old, text, wanted = services.settings, self._whole_text(), self._load()
        new = old.model_copy(update={key: getattr(wanted, key) for key in RELOADABLE})
        if old.has_tokens and not new.has_tokens:
            raise SettingsError("the new ones have no token, and only a restart may open the daemon to all")
        services.runner.users_models.check(new)
        prompts = await asyncio.to_thread(Prompts.load, new.decision.prompts)
        if certificate:
            certificate.renew()

        self._text = text
        services.settings = services.switchboard.settings = new
        services.runner.reconfigure(new, prompts)
        for notice in [*services.on_reload]:
            notice()
        changed = _differences(old, new)
        log.info("settings reloaded; changed: %s", ", ".join(changed) or "nothing", extra={"changed": changed})
        if old.routes and not new.routes:
            log.warning("the settings have no routes any more, so each language is its own")
        if waiting := _differences(new, wanted):
            log.warning("these changes need a restart: %s", ", ".join(waiting))

    def _whole_text(self) -> str:
        """A file that was cut short can still be valid TOML."""
        if not self._config:
            return ""
        text = read_text(self._config)
        if not sets_something(read_tables(self._config)):
            if self._text:
                raise SettingsError(f"{self._config} is empty, or sets nothing; restart to go back to the defaults")
            return ""
        last, old_lines = text.rpartition("\n")[2], self._text.splitlines()
        if last.strip() and last not in old_lines and any(line.startswith(last) for line in old_lines):
            raise SettingsError(f"{self._config} seems cut short; if it is whole, end its last line")
        return text


def _differences(one: Settings, other: Settings) -> list[str]:
    return [key for key in Settings.model_fields if getattr(one, key) != getattr(other, key)]
