"""Notices what other processes, such as `earmark speakers`, do to the enrolled voices."""

import asyncio

from earmark.errors import EarmarkError
from earmark.route_checks import dead_routes
from earmark.server.health import Condition
from earmark.server.services import Services

_POLL_SECONDS = 0.25


async def follow_store(services: Services) -> None:
    roster, health, checked = services.runner.roster, services.health, None
    while True:
        try:
            await asyncio.to_thread(roster.refresh)
        except EarmarkError as error:
            health.set("speakers", Condition(state="failed", message=f"keeping the voices as they were: {error}"))
        else:
            if "speakers" in health.parts:
                health.set("speakers", Condition(state="ok", message="the enrolled voices can be read again"))
        if checked is not roster.gallery:
            checked = roster.gallery
            check_routes(services)
        await asyncio.sleep(_POLL_SECONDS)


def check_routes(services: Services) -> None:
    """After any change to the rules, or to the voices that they can name."""
    labels = services.runner.users_models.labels | {"speaker": services.runner.roster.gallery.names}
    if faults := "; ".join(dead_routes(services.settings, labels)):
        services.health.set("routes", Condition(state="failed", message=faults))
    else:
        services.health.parts.pop("routes", None)
