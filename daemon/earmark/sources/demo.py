"""Synthetic speech in several languages and voices, classified like any other stream."""

import asyncio
import itertools
from pathlib import Path

from earmark.audio.files import read
from earmark.engine import StreamSpec
from earmark.server.services import Services
from earmark.sources.playback import play
from earmark.units import RATE

RECORDING = Path(__file__).with_name("demo.opus")
_SPEC = StreamSpec("demo", RATE, "demo", metadata={"note": "Synthetic speech"})


def start_demo(services: Services, *, repeat: bool) -> str:
    """Returns the stream's id. Does nothing more if the demo is already playing."""

    async def run() -> None:
        with feed:
            samples = await asyncio.to_thread(read, RECORDING)
            await play(feed, itertools.repeat(samples) if repeat else [samples], RATE)

    if _SPEC.id not in services.hub.open:
        feed = services.runner.open(_SPEC)
        services.spawn_source(_SPEC.id, run())
    return _SPEC.id
