"""Puts new settings in force while the daemon runs: all that can change, or none."""

import asyncio
import logging
from collections.abc import Callable

from earmark.custom.card import CustomCard
from earmark.custom.model import check_routes
from earmark.errors import EarmarkError, SettingsError
from earmark.server.health import Condition
from earmark.server.services import Services
from earmark.server.tls import Certificate
from earmark.settings import Settings
from earmark.vad.prompts import Prompts

log = logging.getLogger(__name__)

RELOADABLE = ("languages", "routes", "decision", "twilio", "jambonz", "token", "tokens", "max_streams", "drain_seconds")


async def reload_settings(services: Services, read: Callable[[], Settings], certificate: Certificate | None) -> None:
    async with services.reloading:
        await _reload(services, read, certificate)


async def _reload(services: Services, read: Callable[[], Settings], certificate: Certificate | None) -> None:
    old = services.settings
    try:
        wanted = read()
        new = old.model_copy(update={key: getattr(wanted, key) for key in RELOADABLE})
        if old.has_tokens and not new.has_tokens:  # More likely a file cut short than a wish.
            raise SettingsError("the new ones have no token, and only a restart may open the daemon to all")
        check_routes(new, [CustomCard.read(folder) for folder in new.models])
        prompts = await asyncio.to_thread(Prompts.load, new.decision.prompts)
        if certificate:
            certificate.renew()
    except EarmarkError as error:
        services.health.parts.pop("settings", None)  # The same fault again is still an answer, and is logged.
        services.health.set("settings", Condition(state="failed", message=f"keeping the old settings: {error}"))
        return

    services.settings = services.switchboard.settings = new
    services.runner.reconfigure(new, prompts)
    services.health.parts.pop("settings", None)
    changed = _differences(old, new)
    log.info("settings reloaded; changed: %s", ", ".join(changed) or "nothing", extra={"changed": changed})
    if waiting := _differences(new, wanted):
        log.warning("these changes need a restart: %s", ", ".join(waiting))


def _differences(one: Settings, other: Settings) -> list[str]:
    return [key for key in Settings.model_fields if getattr(one, key) != getattr(other, key)]
