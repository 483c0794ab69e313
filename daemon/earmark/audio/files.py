"""Recordings in any format that FFmpeg decodes, read piece by piece."""

import io
import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from types import TracebackType
from typing import BinaryIO, Self, TypeAlias

import av
import numpy as np

from earmark.audio.resample import packed_floats, resample
from earmark.errors import AudioError
from earmark.units import RATE, Floats

Source: TypeAlias = str | os.PathLike[str] | BinaryIO

_OPTIONS = {
    # A playlist is a valid "recording" that names other files and URLs. With no protocol, none can be opened.
    "protocol_whitelist": "none",
    "sample_rate": "8000",  # Of headerless files, which come from telephone systems.
}
HEADERLESS = {".ulaw": (".ul", 8), ".alaw": (".al", 8), ".pcmu": (".ul", 8), ".pcma": (".al", 8)} | {
    f".sln{kilohertz}": (".sw", kilohertz) for kilohertz in (12, 16, 24, 32, 48)
}
"""The switches' suffixes that FFmpeg does not know, each with its own suffix for that encoding, and the rate in kHz."""
_UNSCALED_SAMPLE = 8
_MOST_CHANNELS = 64
_HEAD_BYTES = 12
_MOST_TAG_BYTES = 256
_PAUSE_MARKER_BYTES = 6
"""AMR marks a pause with packets this small. FFmpeg refuses them, but they are no damage."""


class Recording:
    """An open audio or video file. Iterate over it for mono pieces of about a second at `rate`."""

    def __init__(self, source: Source, name: str | None = None) -> None:
        if isinstance(source, str | os.PathLike):
            name = name or os.fspath(source)
        self.name = os.fsencode(name or str(getattr(source, "name", "recording"))).decode(errors="replace")
        self.damaged_packets = 0
        """How many could not be decoded so far. Silence takes their place."""
        with ExitStack() as opened, self._explained():
            if isinstance(source, str | os.PathLike):
                # FFmpeg would take a name such as "12:30.wav" for a URL.
                source = opened.enter_context(Path(source).open("rb"))
            self.is_piped = not source.seekable()
            self._container = opened.enter_context(self._open(source))
            track = self._container.streams.best("audio")
            if not isinstance(track, av.AudioStream) or track.codec_context is None or not track.rate:
                raise self._unreadable("has no audio track that can be decoded")
            if track.channels > _MOST_CHANNELS:
                raise AudioError(f"{self.name}: has {track.channels} channels, and the limit is {_MOST_CHANNELS}")
            self._track = track
            self.rate: int = track.rate
            self.channels: int = track.channels
            self._layout = track.layout
            self.seconds = (self._container.duration or 0) / av.time_base
            """What the header claims, which may be wrong. 0 if it does not say."""
            self._opened = opened.pop_all()

    def __iter__(self) -> Iterator[Floats]:
        return map(_mixed_down, self.by_channel())

    def by_channel(self) -> Iterator[Floats]:
        """The same pieces as `[samples, channels]`."""
        samples = 0
        with self._explained():
            # Files that were joined can change their rate or channels midway.
            for _, frames in itertools.groupby(self._frames(), lambda f: (f.format.name, f.layout.name, f.rate)):
                to_floats = av.AudioResampler("flt", self._layout, self.rate, frame_size=self.rate, threads=1)
                for frame in itertools.chain(frames, [None]):
                    for piece in to_floats.resample(frame):
                        samples += piece.samples
                        yield self._in_range(packed_floats(piece)).reshape(piece.samples, -1)
        if not samples:
            raise AudioError(f"{self.name}: {'is damaged' if self.damaged_packets else 'holds no audio'}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._opened.close()

    def _open(self, file: BinaryIO) -> av.container.InputContainer:
        if not (head := file.read(_HEAD_BYTES)):
            raise AudioError(f"{self.name}: is empty")
        if head[4:8] == b"ftyp" and not file.seekable():
            file = io.BytesIO(head + file.read())  # An MP4's index may come last.
        options, suffix = _OPTIONS.copy(), PurePath(self.name).suffix.lower()
        if suffix in HEADERLESS:
            suffix, kilohertz = HEADERLESS[suffix]
            options["sample_rate"] = f"{kilohertz}000"
        if head.startswith(b"RIFF"):
            # A recorder that was stopped, or that writes to a pipe, never corrected the length in its header.
            claimed = int.from_bytes(head[4:8], "little")
            if not file.seekable() or file.seek(0, os.SEEK_END) > claimed + _MOST_TAG_BYTES:
                options["ignore_length"] = "1"
        return av.open(_Reader(file, head, suffix), "r", container_options=options, metadata_errors="ignore")

    def _in_range(self, samples: Floats) -> Floats:
        """Integers that were saved as floats could be of any width, so their level cannot be restored."""
        if self._track.codec_context.name.startswith("pcm_f") and np.mean(np.abs(samples) > _UNSCALED_SAMPLE) > 0.25:
            raise AudioError(f"{self.name}: holds floats far outside -1..1; scale them, or save them as integers")
        return samples

    def _frames(self) -> Iterator[av.AudioFrame]:
        for packet in self._container.demux(self._track):
            try:
                frames = self._track.decode(packet)
            except av.FFmpegError:
                self.damaged_packets += packet.size > _PAUSE_MARKER_BYTES
                frames = self._silence_for(packet)
            for frame in frames:
                frame.pts = None
                yield frame

    def _silence_for(self, packet: "av.Packet[av.AudioStream]") -> list[av.AudioFrame]:
        seconds = min((packet.duration or 0) * (packet.time_base or 0), 1)
        if (samples := round(seconds * self.rate)) <= 0:
            return []
        silence = av.AudioFrame.from_ndarray(np.zeros((1, samples * self.channels), np.float32), "flt", self._layout)
        silence.rate = self.rate
        return [silence]

    def _unreadable(self, fault: str) -> AudioError:
        if self.name.lower().endswith((".raw", ".pcm")):
            fault = "does not say its rate and encoding; save it as WAV, or name it .ulaw, .alaw, .sln or .sln16"
        return AudioError(f"{self.name}: {fault}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise self._unreadable(f"is not a recording, or is damaged ({error.strerror})") from error
        except OSError as error:
            raise AudioError(f"{self.name}: {error.strerror}") from error


class _Reader:
    """A file from its start again, for FFmpeg. Of the name it gets only the suffix, which headerless formats need."""

    def __init__(self, file: BinaryIO, head: bytes, suffix: str) -> None:
        self.name = f"recording{suffix if suffix[1:].isalnum() else ''}"
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self._file, self._head = file, head
        if file.seekable():
            file.seek(0)
            self._head = b""

    def read(self, size: int) -> bytes:
        head, self._head = self._head[:size], self._head[size:]
        return head + self._file.read(size - len(head))


def _mixed_down(piece: Floats) -> Floats:
    """A channel that mirrors the loudest one, as a miswired microphone's does, must not cancel it."""
    if piece.shape[1] == 1:
        return piece[:, 0]
    products = piece.T @ piece
    loudest = products.diagonal().argmax()
    signs = np.where(products[loudest] < -products[loudest, loudest] / 2, -1, 1)
    return piece @ (signs / len(signs)).astype(np.float32)


def read(path: Path, rate: int = RATE) -> Floats:
    """A whole recording in memory."""
    with Recording(path) as recording:
        return resample(np.concatenate(list(recording)), recording.rate, rate)
