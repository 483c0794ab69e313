"""Notices what other processes, such as `earmark speakers`, do to the enrolled voices."""

import asyncio

from earmark.errors import EarmarkError
from earmark.server.health import Condition, Health
from earmark.speakers.roster import Roster

_POLL_SECONDS = 0.25


async def follow_store(roster: Roster, health: Health) -> None:
    while True:
        try:
            await asyncio.to_thread(roster.refresh)
        except EarmarkError as error:
            health.set("speakers", Condition(state="failed", message=f"keeping the voices as they were: {error}"))
        else:
            if "speakers" in health.parts:
                health.set("speakers", Condition(state="ok", message="the enrolled voices can be read again"))
        await asyncio.sleep(_POLL_SECONDS)
