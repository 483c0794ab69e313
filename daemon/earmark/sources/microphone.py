"""A microphone, captured on PortAudio's thread at the device's own rate."""

import asyncio
from typing import Any

import numpy as np

from earmark.audio.devices import Input, find_input, portaudio
from earmark.audio.pcm import mono
from earmark.audio.ring import RingBuffer
from earmark.engine import StreamSpec
from earmark.errors import AudioError, EarmarkError
from earmark.server import metrics
from earmark.server.feed import Feed
from earmark.server.health import Condition
from earmark.server.services import Services
from earmark.units import HOPS_PER_SECOND, Floats

_RING_SECONDS = 5
_DEVICE_BUFFER_SECONDS = 0.1
"""Enough to ride out a busy interpreter."""
_STALL_SECONDS = 5


async def capture(services: Services, stream: str, name: str | None) -> None:
    """A microphone that is missing or stops is reported, and the daemon goes on without it."""
    services.health.set(stream, Condition(state="starting", message=f"opening {stream}"))
    try:
        device = await asyncio.to_thread(find_input, name)
        microphone = _Microphone(device)
        await asyncio.to_thread(microphone.start)
        try:
            with services.runner.open(StreamSpec(stream, device.rate, "mic", metadata={"device": device.name})) as feed:
                services.health.set(stream, Condition(state="ok", message=f"listening to {device.name!r}"))
                await microphone.pour_into(feed)
        finally:
            await asyncio.to_thread(microphone.stop)
    except EarmarkError as error:
        advice = "To try Earmark without one, play the demo on the page or use `--source demo`"
        services.health.set(stream, Condition(state="failed", message=f"No microphone: {error}. {advice}."))


class _Microphone:
    def __init__(self, device: Input) -> None:
        self._device = device
        self._ring = RingBuffer(_RING_SECONDS * device.rate, device.channels)
        self._loop = asyncio.get_running_loop()
        self._has_hop = asyncio.Event()
        self._hops = self._overflows = 0

    def start(self) -> None:
        sounddevice, device = portaudio(), self._device
        try:
            self._input = sounddevice.InputStream(
                device=device.index,
                samplerate=device.rate,
                channels=device.channels,
                dtype="float32",
                latency=_DEVICE_BUFFER_SECONDS,
                callback=self._on_audio,
            )
            self._input.start()
        except sounddevice.PortAudioError as error:
            raise AudioError(f"cannot open {device.name!r} ({error}); `earmark devices` lists others") from error

    def stop(self) -> None:
        self._input.close()

    async def pour_into(self, feed: Feed) -> None:
        reported = 0
        while True:
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    await self._has_hop.wait()
            except TimeoutError:
                message = f"{self._device.name!r} stopped sending audio. Check it and start Earmark again"
                feed.report("source-lost", message)
                raise AudioError(message) from None
            self._has_hop.clear()
            lost, frames = self._ring.read()
            if overruns := self._overflows - reported + bool(lost):
                reported = self._overflows
                metrics.OVERRUNS.inc(overruns)
                feed.report("overrun", "some of the microphone's audio was lost: the machine is too busy")
            for start in range(0, lost, self._device.rate):
                await feed.write(np.zeros(min(lost - start, self._device.rate), np.float32))
            await feed.write(mono(frames))

    def _on_audio(self, block: Floats, frames: int, times: Any, flags: Any) -> None:
        """On PortAudio's thread. The loop is woken once a hop, not once a block."""
        self._ring.write(block)
        self._overflows += flags.input_overflow
        hops = self._ring.written * HOPS_PER_SECOND // self._device.rate
        if hops > self._hops:
            self._hops = hops
            self._loop.call_soon_threadsafe(self._has_hop.set)
