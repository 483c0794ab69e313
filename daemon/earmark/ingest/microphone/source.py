"""A microphone as one stream, however often it is unplugged."""

import asyncio
import pickle
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from subprocess import DEVNULL, PIPE

import numpy as np

from earmark.common.backoff import Backoff
from earmark.engine.stream import StreamSpec
from earmark.errors import AudioError, EarmarkError
from earmark.ingest.microphone.capture import LENGTH_BYTES, Block, Report
from earmark.ingest.microphone.devices import Input
from earmark.live.feed import Feed
from earmark.live.runner import Runner
from earmark.monitoring import metrics
from earmark.monitoring.health import Condition, Health

_CAPTURE = "import sys; from earmark.ingest.microphone.capture import main; main(*sys.argv[1:])"
_HUNG_SECONDS = 30
_FIRST_RESTART_SECONDS, _LAST_RESTART_SECONDS = 1, 16


class MicrophoneSource:
    def __init__(self, runner: Runner, health: Health, stream: str, name: str) -> None:
        """An empty name means the default input, whichever that is at the time."""
        self._runner, self._health, self._stream, self._name = runner, health, stream, name
        self._device: Input | None = None
        self._feed: Feed | None = None
        self._backoff = Backoff(_FIRST_RESTART_SECONDS, _LAST_RESTART_SECONDS)

    async def run(self) -> None:
        self._health.set(self._stream, Condition(state="starting", message=f"opening {self._stream}"))
        try:
            while True:
                try:
                    await self._capture()
                except EarmarkError as fault:
                    self._lost(fault)
                await asyncio.sleep(self._backoff.next_wait())
        finally:
            if self._feed:
                self._feed.close()

    async def _capture(self) -> None:
        like = self._device.name if self._name and self._device else ""
        async with aclosing(_reports(self._name, like)) as reports:
            async for report in reports:
                match report:
                    case Input():
                        self._found(report)
                    case Block():
                        await self._write(report)
                    case AudioError():
                        self._lost(report)

    def _found(self, device: Input) -> None:
        message = f"listening to {device.name!r}"
        if self._feed:
            self._feed.report("source-restored", message)
        else:
            spec = StreamSpec(self._stream, device.rate, "mic", metadata={"device": device.name}, is_live=True)
            self._feed = self._runner.open(spec)
        self._device = device
        self._backoff.reset()
        self._health.set(self._stream, Condition(state="ok", message=message))

    async def _write(self, block: Block) -> None:
        assert self._feed
        assert self._device
        rate = self._device.rate
        if block.overruns:
            metrics.OVERRUNS.inc(block.overruns)
            self._feed.report("overrun", "some of the microphone's audio was lost: the machine is too busy")
        for start in range(0, block.lost, rate):
            await self._feed.write(np.zeros(min(block.lost - start, rate), np.float32), rate)
        await self._feed.write(block.samples, rate)

    def _lost(self, fault: EarmarkError) -> None:
        message = f"No microphone: {fault}. Earmark keeps trying."
        if not self._feed:
            message += " To try Earmark without one, play the demo on the page or use `--source demo`."
        elif self._health.parts[self._stream].state == "ok":
            self._feed.report("source-lost", message)
        self._health.set(self._stream, Condition(state="failed", message=message))


async def _reports(name: str, like: str) -> AsyncGenerator[Report]:
    """From a new capture process, until it ends."""
    command = (sys.executable, "-P", "-c", _CAPTURE, name, like)
    try:
        # ALSA chatters on standard error. In a session of its own, the process is spared the terminal's Ctrl-C.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, start_new_session=True
        )
    except OSError as error:
        raise AudioError(f"its capture cannot start ({error.strerror})") from error
    assert process.stdout
    try:
        while True:
            async with asyncio.timeout(_HUNG_SECONDS):
                length = int.from_bytes(await process.stdout.readexactly(LENGTH_BYTES))
                pickled = await process.stdout.readexactly(length)
            yield pickle.loads(pickled)
    except TimeoutError:
        raise AudioError("its driver hangs") from None
    except asyncio.IncompleteReadError:
        if status := await process.wait():
            raise AudioError(f"its capture crashed with status {status}; try `earmark doctor`") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
