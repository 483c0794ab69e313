"""A microphone, captured on PortAudio's thread at the device's own rate.

The daemon runs this as a process of its own. PortAudio sees new devices only when it starts afresh, which closes every
open one, and it can hang or abort when a device goes away.
"""

import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn, TypeAlias

from earmark.audio.downmix import Downmix
from earmark.common.units import HOPS_PER_SECOND, Floats
from earmark.errors import AudioError
from earmark.ingest.microphone.devices import Input, find_input, portaudio, rescan
from earmark.ingest.microphone.ring import RingBuffer

LENGTH_BYTES = 4

_RING_SECONDS = 5
_DEVICE_BUFFER_SECONDS = 0.1
"""Enough to ride out a busy machine."""
_STALL_SECONDS = 3
_RESCAN_SECONDS = 2


class Block(NamedTuple):
    overruns: int
    lost: int
    """How many samples are missing before these."""
    samples: Floats


Report: TypeAlias = Input | Block | AudioError


class Microphone:
    def __init__(self, device: Input) -> None:
        self.device = device
        self._ring = RingBuffer(_RING_SECONDS * device.rate, device.channels)
        self._downmix = Downmix()
        self._has_hop = threading.Event()
        self._hops = self._overflows = self._overflows_reported = 0
        sounddevice = portaudio()
        try:
            self._input = sounddevice.InputStream(
                device=device.index,
                samplerate=device.rate,
                channels=device.channels,
                dtype="float32",
                blocksize=-(-device.rate // HOPS_PER_SECOND),
                latency=_DEVICE_BUFFER_SECONDS,
                callback=self._on_audio,
            )
            self._input.start()
        except sounddevice.PortAudioError as error:
            raise AudioError(f"cannot open {device.name!r} ({error}); `earmark devices` lists others") from error

    def read(self) -> Block:
        """Waits for the next hop."""
        if not self._has_hop.wait(_STALL_SECONDS):
            raise AudioError(f"{self.device.name!r} has sent no audio for {_STALL_SECONDS} s")
        self._has_hop.clear()
        lost, frames = self._ring.read()
        overflows = self._overflows - self._overflows_reported
        self._overflows_reported += overflows
        return Block(overflows + bool(lost), lost, self._downmix(frames))

    def close(self) -> None:
        self._input.close()

    def _on_audio(self, block: Floats, frames: int, times: Any, flags: Any) -> None:
        """On PortAudio's thread. The reader is woken once a hop, not once a block."""
        self._ring.write(block)
        self._overflows += flags.input_overflow
        hops = self._ring.written * HOPS_PER_SECOND // self.device.rate
        if hops > self._hops:
            self._hops = hops
            self._has_hop.set()


def main(name: str, like: str) -> NoReturn:
    """Writes each report to standard output, pickled, after its length. The arguments are `find_input`'s."""
    try:
        for report in _reports(name or None, like or None):
            pickled = pickle.dumps(report)
            sys.stdout.buffer.write(len(pickled).to_bytes(LENGTH_BYTES) + pickled)
            sys.stdout.buffer.flush()
    except BrokenPipeError:  # The daemon has died.
        pass
    os._exit(0)  # Closing a device that has gone can hang.


def _reports(name: str | None, like: str | None) -> Iterator[Report]:
    """Faults until the device is there; then the device, its audio, and the fault that ends it."""
    while True:
        try:
            microphone = Microphone(find_input(name, like))
            break
        except AudioError as fault:
            yield fault
        time.sleep(_RESCAN_SECONDS)
        rescan()
    try:
        first = microphone.read()
        yield from (microphone.device, first)
        while True:
            yield microphone.read()
    except AudioError as fault:
        yield fault
