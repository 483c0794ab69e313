"""Carries audio from a device's thread to its reader."""

import numpy as np

from earmark.common.units import Floats


class RingBuffer:
    """One writer and one reader, with no lock. The writer never waits: it overwrites what was not read."""

    def __init__(self, frames: int, channels: int) -> None:
        self._buffer = np.zeros((frames, channels), np.float32)
        self._claimed = self._read = 0
        self.written = 0

    def write(self, block: Floats) -> None:
        capacity = len(self._buffer)
        self._claimed = self.written + len(block)
        block = block[-capacity:]
        start = (self._claimed - len(block)) % capacity
        before_wrap = min(len(block), capacity - start)
        self._buffer[start : start + before_wrap] = block[:before_wrap]
        self._buffer[: len(block) - before_wrap] = block[before_wrap:]
        self.written = self._claimed

    def read(self) -> tuple[int, Floats]:
        """How many frames were lost since the last read, and the frames that followed them."""
        capacity, end = len(self._buffer), self.written
        start = max(self._read, end - capacity)
        frames = self._buffer[np.arange(start, end) % capacity]
        frames = frames[max(0, self._claimed - capacity - start) :]  # Overwritten while being copied.
        lost, self._read = end - self._read - len(frames), end
        return lost, frames
