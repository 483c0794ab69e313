"""The time grid that every part shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]

RATE = 16_000
"""Samples a second, inside the engine."""

LOWEST_RATE, HIGHEST_RATE = 4000, 384_000
"""Of the audio that a stream takes."""

FRAME_SAMPLES = 160
FRAMES_PER_SECOND = RATE // FRAME_SAMPLES

HOP_FRAMES = 10
"""A hop is 100 ms: the audio behind one `update` event."""
HOP_SAMPLES = HOP_FRAMES * FRAME_SAMPLES
HOPS_PER_SECOND = RATE // HOP_SAMPLES


KEYS = tuple("0123456789*#ABCD")
"""Of a telephone, in the order of their events in RFC 4733."""
