"""Recordings in any format that FFmpeg decodes, read piece by piece."""

import io
import itertools
import logging
import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple, Self, TypeAlias

import av
import numpy as np

from earmark.audio.downmix import Downmix
from earmark.audio.headerless import HEADERLESS, UNREADABLE
from earmark.audio.parts import Part, first_part
from earmark.audio.resample import resample
from earmark.audio.tracks import Notice, Tracks
from earmark.common.text import printable
from earmark.common.units import RATE, Floats
from earmark.errors import AudioError

log = logging.getLogger(__name__)

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO

_OPTIONS = {
    # A playlist is a valid "recording" that names other files and URLs. With no protocol, none can be opened.
    "protocol_whitelist": "none",
    "sample_rate": "8000",  # Of headerless files, which come from telephone systems.
}
_UNSCALED_SAMPLE = 8
_MOST_PARTS = 100_000
_PREVIEW_SECONDS = 600
"""Enough to get past a queue's music."""
_CUT_OFF_PACKETS = 1
"""A file that was cut short ends in a broken packet, which is not worth a warning."""


class _Opened(NamedTuple):
    part: Part
    container: av.container.InputContainer
    tracks: Tracks


class Recording:
    """An open audio or video file. Iterate over it for mono pieces of about a second at `rate`."""

    def __init__(self, source: Source, name: str | None = None) -> None:
        if isinstance(source, str | os.PathLike):
            name = name or os.fspath(source)
        self.name = os.fsencode(name or str(getattr(source, "name", "recording"))).decode(errors="replace")
        self.damaged_packets = 0
        """How many could not be decoded, in the parts that were read. Silence takes their place."""
        self._notices: dict[str, str] = {}
        self._suffix = PurePath(self.name).suffix.lower()
        with ExitStack() as files, self._explained():
            if isinstance(source, str | os.PathLike):
                # FFmpeg would take a name such as "12:30.wav" for a URL.
                source = files.enter_context(Path(source).open("rb"))
            elif isinstance(source, bytes | bytearray | memoryview):
                source = io.BytesIO(source)
            elif isinstance(source, io.TextIOBase):
                raise AudioError('is open as text; open it with "rb"')
            self._file, self.is_piped = source, not source.seekable()
            if not (part := first_part(source)):
                raise AudioError("is empty")
            self._opened = self._open(part, rate=None)
            files.callback(lambda: self._opened.container.close())
            self.rate = self._opened.tracks.rate
            self.channels = self._opened.tracks.channels
            """Of all its tracks."""
            self.seconds = (self._opened.container.duration or 0) / av.time_base
            """What the first header claims, which may be wrong. 0 if it does not say."""
            self._files = files.pop_all()

    def __iter__(self) -> Iterator[Floats]:
        return map(Downmix(), self._pieces(is_mixed=True))

    def by_channel(self) -> Iterator[Floats]:
        """The same pieces as `[samples, channels]`."""
        downmix = Downmix()
        for piece in self._pieces(is_mixed=False):
            if (channels := piece.shape[1]) != self.channels:
                change = f"its channels change from {self.channels} to {channels}, and from there each has their mix"
                self._notices["channels-changed"] = change
            yield piece if channels == self.channels else downmix(piece)[:, None].repeat(self.channels, axis=1)

    def has_two_parties(self) -> bool:
        """Whether it begins like a call with a party on each channel. A pipe cannot be read ahead, so never."""
        if self.channels != 2 or self.is_piped:
            return False
        with Recording(self._file, self.name) as preview, self._explained():
            tracks = preview._opened.tracks
            deque(itertools.islice(tracks.pieces(is_mixed=True), _PREVIEW_SECONDS), maxlen=0)
            return tracks.levels.are_two_parties

    @property
    def notices(self) -> list[Notice]:
        """What the user should know about how it has been heard so far."""
        notices = list(itertools.starmap(Notice, (self._notices | dict(self._opened.tracks.notices)).items()))
        if (damaged := self.damaged_packets) > _CUT_OFF_PACKETS:
            notices.append(Notice("damaged-audio", f"{damaged} packets could not be decoded, and count as silence"))
        return notices

    def log_notices(self) -> None:
        """For work that gives no `status` events."""
        for notice in self.notices:
            log.warning("%s: %s", printable(self.name), printable(notice.message))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._files.close()

    def _pieces(self, *, is_mixed: bool) -> Iterator[Floats]:
        is_empty = True
        with self._explained():
            for tracks in self._parts():
                for piece in tracks.pieces(is_mixed=is_mixed):
                    # Integers that were saved as floats could be of any width, so their level cannot be restored.
                    if tracks.has_floats and np.mean(np.abs(piece) > _UNSCALED_SAMPLE) > 0.25:
                        raise AudioError("holds floats far outside -1..1; scale them, or save them as integers")
                    is_empty = False
                    yield piece
                self.damaged_packets += tracks.damaged_packets
                self._notices.update(tracks.notices)
            if is_empty:
                raise AudioError("is damaged" if self.damaged_packets else "holds no audio")

    def _parts(self) -> Iterator[Tracks]:
        """Of recordings that were joined end to end."""
        yield self._opened.tracks
        part = self._opened.part
        for number in range(2, _MOST_PARTS + 2):
            self._opened.container.close()
            if not (following := part.following()):
                return
            try:
                self._opened = self._open(part := following, self.rate)
            except (av.FFmpegError, AudioError):
                self._notices["unread-part"] = f"it is several recordings joined, and number {number} cannot be read"
            else:
                yield self._opened.tracks
        raise AudioError(f"is more than {_MOST_PARTS} recordings joined")

    def _open(self, part: Part, rate: int | None) -> _Opened:
        if self._suffix in UNREADABLE and not part.has_header:
            raise AudioError(UNREADABLE[self._suffix])
        options = _OPTIONS | ({"ignore_length": "1"} if part.ends_with_wav_audio else {})
        suffix, demuxer = self._suffix[1:], None
        if raw := None if part.has_header else HEADERLESS.get(self._suffix):
            # Given only a suffix that it knows, FFmpeg still recognises an MP3 under the wrong name.
            options, suffix = options | raw.options, min(av.ContainerFormat(raw.demuxer, "r").extensions, default="")
            demuxer = None if suffix else raw.demuxer
        part.name = f"recording.{suffix}" if suffix.isalnum() else "recording"
        with ExitStack() as opened:
            container = av.open(part, "r", demuxer, container_options=options, metadata_errors="ignore")
            opened.enter_context(container)
            decoder = raw.make_decoder() if raw and container.format.name == raw.demuxer else None
            tracks = Tracks(container, rate=rate, decoder=decoder)
            opened.pop_all()
        return _Opened(part, container, tracks)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AudioError as error:
            raise AudioError(f"{self.name}: {error}") from None
        except av.FFmpegError as error:
            raise AudioError(f"{self.name}: is not a recording, or is damaged ({error.strerror})") from error
        except OSError as error:
            raise AudioError(f"{self.name}: {error.strerror or error}") from error


def read(path: Path, rate: int = RATE) -> Floats:
    """A whole recording in memory."""
    with Recording(path) as recording:
        samples = np.concatenate(list(recording))
    recording.log_notices()
    return resample(samples, recording.rate, rate)
