"""Recordings, played at the pace of speech."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from earmark.audio.files import Recording
from earmark.engine import StreamSpec
from earmark.errors import EarmarkError
from earmark.server.feed import Feed
from earmark.server.health import Condition
from earmark.server.services import Services
from earmark.units import HOPS_PER_SECOND, Floats


async def play(feed: Feed, pieces: Iterable[Floats], rate: int) -> None:
    loop = asyncio.get_running_loop()
    due, hop = loop.time(), -(-rate // HOPS_PER_SECOND)
    for piece in pieces:
        for start in range(0, len(piece), hop):
            samples = piece[start : start + hop]
            due += len(samples) / rate
            await asyncio.sleep(due - loop.time())
            await feed.write(samples)


async def play_file(services: Services, stream: str, path: Path) -> None:
    try:
        with (
            Recording(path) as recording,
            services.runner.open(StreamSpec(stream, recording.rate, "file")) as feed,
        ):
            await play(feed, recording, recording.rate)
            for notice in recording.notices:
                feed.report(*notice)
    except EarmarkError as error:
        services.health.set(stream, Condition(state="failed", message=str(error)))
