"""Notices to systemd, as sd_notify(3) describes them. Without systemd, nothing is sent."""

import asyncio
import math
import os
import socket
import time
from contextlib import suppress

from earmark.server.health import Health
from earmark.wording import printable

_POLL_SECONDS = 0.25


def notify(**fields: object) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    notice = "".join(f"{name}={printable(str(value))}\n" for name, value in fields.items())
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.setblocking(False)
        manager.sendto(notice.encode(), f"\0{address[1:]}" if address.startswith("@") else address)


async def keep_informed(health: Health) -> None:
    """This runs on the engine's loop, so a daemon that hangs stops feeding the watchdog."""
    feed_every = float(os.environ.get("WATCHDOG_USEC", math.inf)) / 1e6 / 3
    fed_at, told = time.monotonic(), None
    while "NOTIFY_SOCKET" in os.environ:
        if (state := _state(health)) != told:
            notify(**(told := state))
        if time.monotonic() - fed_at >= feed_every:
            fed_at = time.monotonic()
            notify(WATCHDOG=1)
        await asyncio.sleep(_POLL_SECONDS)


def _state(health: Health) -> dict[str, object]:
    if health.is_stopping:
        return {"STATUS": "draining calls"}
    status = "; ".join(part.message for part in health.parts.values() if part.state != "ok") or "listening"
    # A failed download ends the start too: all else works, and a restart would not help.
    return {"STATUS": status} | ({} if health.parts["language"].state == "starting" else {"READY": 1})
