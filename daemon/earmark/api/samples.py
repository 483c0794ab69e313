"""Arrays of samples, as programs give them."""

import os
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from earmark.audio.files import Source
from earmark.audio.tracks import MOST_CHANNELS
from earmark.common.units import Floats
from earmark.errors import AudioError

Samples = NDArray[np.number]

NOT_SAMPLES = (
    "with a rate, the audio must be an array, [samples] or [samples, channels]. A file tells its own rate: give it to "
    'classify or file_events without one. For raw 16-bit bytes, use numpy.frombuffer(data, "<i2")'
)


def is_file(audio: object) -> TypeGuard[Source]:
    return isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(audio, "seekable")


def whole_array(audio: object) -> Samples:
    if is_file(audio):
        raise AudioError(NOT_SAMPLES)
    try:
        return np.asarray(audio)
    except ValueError as error:
        raise AudioError(f"samples must be [samples] or [samples, channels] ({error})") from None


def as_frames(chunk: Samples) -> Floats:
    """`[samples, channels]`"""
    has_shape = chunk.ndim == 1 or (chunk.ndim == 2 and 0 < chunk.shape[1] <= MOST_CHANNELS)
    if chunk.dtype.kind not in "fi" or not has_shape:
        raise AudioError(f"samples must be [samples] or [samples, channels], not {chunk.dtype} {chunk.shape}")
    if chunk.dtype == np.int64:  # What a list of integers becomes. At that scale, any audio is silence.
        raise AudioError("64-bit integers do not say their full scale; make them int16 or int32")
    full_scale = 2.0 ** (8 * chunk.itemsize - 1) if chunk.dtype.kind == "i" else 1
    samples: Floats = np.divide(chunk, full_scale, dtype=np.float32)
    return samples[:, None] if samples.ndim == 1 else samples
