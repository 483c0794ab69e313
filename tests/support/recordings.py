"""For tests of how files are read."""

import io
import wave

import numpy as np

from earmark.audio.files import Recording
from earmark.common.units import RATE
from tests.support.sounds import s16le


class Pipe(io.BytesIO):
    def seekable(self):
        return False

    def seek(self, *position):
        raise io.UnsupportedOperation


def decoded(source, name=None):
    with Recording(source, name) as recording:
        return np.concatenate(list(recording))


def pitches(source, name=None):
    """The strongest frequency in each second, or 0 for silence, and the codes of the recording's notices."""
    with Recording(source, name) as recording:
        samples, rate = np.concatenate(list(recording)), recording.rate
    middles = [samples[second * rate + rate // 4 :][: rate // 2] for second in range(round(len(samples) / rate))]
    hertz = [
        2 * int(np.abs(np.fft.rfft(middle - middle.mean())).argmax()) * (middle.std() > 0.02) for middle in middles
    ]
    return hertz, [notice.code for notice in recording.notices]


def wav_bytes(samples, rate=RATE):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        writer.writeframes(s16le(samples))
    return file.getvalue()
