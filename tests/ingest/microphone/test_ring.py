import numpy as np
import pytest

from earmark.ingest.microphone.ring import RingBuffer


def numbered(start, stop):
    return np.arange(start, stop, dtype=np.float32)[:, None] * [1, -1]


@pytest.mark.parametrize("seed", range(5))
def test_every_frame_is_read_in_order_or_counted_as_lost(seed):
    random, ring, read = np.random.default_rng(seed), RingBuffer(50, 2), 0
    for _ in range(200):
        for size in random.integers(60, size=random.integers(3)):
            ring.write(numbered(ring.written, ring.written + size))
        lost, frames = ring.read()
        assert lost == max(0, ring.written - read - 50)
        np.testing.assert_array_equal(frames, numbered(read + lost, ring.written))
        read = ring.written


def test_frames_overwritten_during_a_read_are_lost_and_not_garbled():
    ring = RingBuffer(10, 2)

    class Interrupted(np.ndarray):
        def __getitem__(self, index):
            ring._buffer = np.asarray(self)
            ring.write(numbered(10, 13))
            return ring._buffer[index]

    ring.write(numbered(0, 10))
    ring._buffer = ring._buffer.view(Interrupted)
    (lost, frames), (lost_later, later_frames) = ring.read(), ring.read()
    assert (lost, lost_later) == (3, 0)
    np.testing.assert_array_equal(np.concatenate([frames, later_frames]), numbered(3, 13))
