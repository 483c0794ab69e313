"""Recordings in any format that FFmpeg decodes, read piece by piece."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import BinaryIO, Self

import av
import numpy as np

from earmark.audio.pcm import mono
from earmark.audio.resample import packed_floats, resample
from earmark.errors import AudioError
from earmark.units import RATE, Floats

# A playlist is a valid "recording" that names other files and URLs. With no protocol, none can be opened.
_OPEN_NOTHING_ELSE = {"protocol_whitelist": "none"}


class Recording:
    """An open audio or video file. Iterate over it for mono pieces of about a second at `rate`."""

    def __init__(self, source: str | os.PathLike[str] | BinaryIO, name: str | None = None) -> None:
        self.name = name or str(source)
        with ExitStack() as opened, self._explained():
            if isinstance(source, str | os.PathLike):
                # FFmpeg would take a name such as "12:30.wav" for a URL.
                source = opened.enter_context(Path(source).open("rb"))
            self._container = opened.enter_context(av.open(source, "r", options=_OPEN_NOTHING_ELSE))
            if not self._container.streams.audio or not self._container.streams.audio[0].rate:
                raise AudioError(f"{self.name}: has no audio track")
            self._track = self._container.streams.audio[0]
            self.rate: int = self._track.rate
            self._opened = opened.pop_all()

    def __iter__(self) -> Iterator[Floats]:
        to_floats = av.AudioResampler("flt", rate=self.rate, frame_size=self.rate)
        with self._explained():
            for decoded in self._container.decode(self._track):
                decoded.pts = None
                yield from map(_mixed_down, to_floats.resample(decoded))
            yield from map(_mixed_down, to_floats.resample(None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._opened.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise AudioError(f"{self.name}: cannot be decoded as audio ({error.strerror})") from error
        except OSError as error:
            raise AudioError(f"{self.name}: {error.strerror}") from error


def _mixed_down(frame: av.AudioFrame) -> Floats:
    return mono(packed_floats(frame).reshape(frame.samples, -1))


def read(path: Path, rate: int = RATE) -> Floats:
    """A whole recording in memory."""
    with Recording(path) as recording:
        return resample(np.concatenate([np.zeros(0, np.float32), *recording]), recording.rate, rate)
