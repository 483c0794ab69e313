"""Decodes a container's audio tracks side by side, with each sound at the time that the container gives it."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import av
import numpy as np

from earmark.audio.parties import MIXED_PARTIES, ChannelLevels
from earmark.audio.resample import packed_floats
from earmark.common.units import Floats
from earmark.errors import AudioError

MOST_CHANNELS = 64

_TIMED_FORMATS = {"matroska", "mov", "ogg", "mpegts", "mpeg", "flv", "asf", "avi", "nut", "mxf"}
"""For the rest, FFmpeg makes timestamps up, and gets them wrong after a change of rate."""
_LOWEST_RATE, _HIGHEST_RATE = 1000, 768_000
"""Beyond these the header is damaged, and converting to or from its rate could take all the memory."""
_JITTER_SECONDS = 0.1
"""Timestamps are rounded, so less than a hop is no gap."""
_LONGEST_GAP_SECONDS = 3600
_MOST_LAG_SECONDS = 30
"""A track that is this far behind another has paused or ended, and is not waited for."""
_PAUSE_MARKER_BYTES = 6
"""AMR marks a pause with packets this small. FFmpeg refuses them, but they are no damage."""


class Notice(NamedTuple):
    """As in a `status` event."""

    code: str
    message: str


class _Track:
    """Its audio as `[samples, channels]`, at one rate and in its first layout, whatever they change to."""

    def __init__(self, decoder: av.AudioCodecContext, rate: int, piece_samples: int) -> None:
        self.decoder = decoder
        self.seconds = 0.0
        """All that was added so far."""
        self.frame_seconds = 0.0
        self.waiting = 0
        """Samples that are ready to be taken."""
        self._layout, self._channels = decoder.layout, decoder.layout.nb_channels
        self._rate, self._piece_samples = rate, piece_samples
        self._pieces: deque[Floats] = deque()
        self._resampler: av.AudioResampler | None = None
        self._resampled: tuple[str, str, int] | None = None

    def add(self, frame: av.AudioFrame) -> None:
        if (kind := (frame.format.name, frame.layout.name, frame.rate)) != self._resampled:
            self.flush()
            self._resampled = kind
        if not self._resampler:
            self._resampler = av.AudioResampler("flt", self._layout, self._rate, self._piece_samples, threads=1)
        frame.pts = None
        self.frame_seconds = frame.samples / frame.rate
        self.seconds += self.frame_seconds
        self._keep(self._resampler.resample(frame))

    def add_silence(self, seconds: float) -> None:
        self.flush()
        samples = round(seconds * self._rate)
        self.seconds += samples / self._rate
        self.waiting += samples
        self._pieces.append(np.broadcast_to(np.float32(0), (samples, self._channels)))  # It takes no memory.

    def flush(self) -> None:
        if self._resampler:
            self._keep(self._resampler.resample(None))
            self._resampler = None

    def take(self, samples: int) -> Floats:
        """Past its end, silence."""
        taken, filled = np.zeros((samples, self._channels), np.float32), 0
        while self._pieces and filled < samples:
            piece, rest = np.split(self._pieces.popleft(), [samples - filled])
            taken[filled : filled + len(piece)] = piece
            filled += len(piece)
            if len(rest):
                self._pieces.appendleft(rest)
        self.waiting -= filled
        return taken

    def _keep(self, frames: list[av.AudioFrame]) -> None:
        for frame in frames:
            self._pieces.append(packed_floats(frame).reshape(frame.samples, -1))
            self.waiting += frame.samples


class Tracks:
    """A container's audio. Raises `AudioError`, without the file's name.

    `rate` is by default the tracks' highest. `decoder` replaces that of the only track. Of live audio, only the first
    track is read, and no gap is filled.
    """

    def __init__(
        self,
        container: av.container.InputContainer,
        *,
        rate: int | None = None,
        decoder: av.AudioCodecContext | None = None,
        is_live: bool = False,
    ) -> None:
        self._container = container
        self._has_times = not is_live and container.format.name.partition(",")[0] in _TIMED_FORMATS
        self._start = (container.start_time or 0) / av.time_base
        self._end = max(self._start, 0) + container.duration / av.time_base + 1 if container.duration else np.inf
        # A playlist's tracks are one sound at several bit rates.
        self._streams = container.streams.audio[: 1 if is_live or container.format.name in ("hls", "dash") else None]
        decoders = {stream: decoder or stream.codec_context for stream in self._streams if _is_decodable(stream)}
        if not decoders:
            raise AudioError("has no audio track that can be decoded")
        best = container.streams.best("audio")
        self._main = next((stream for stream in decoders if stream is best), next(iter(decoders)))
        if (channels := self._main.channels) > MOST_CHANNELS:
            raise AudioError(f"has {channels} channels, and the limit is {MOST_CHANNELS}")
        for stream in [stream for stream in decoders if stream is not self._main]:
            if (channels := channels + stream.channels) > MOST_CHANNELS:
                del decoders[stream]
        if odd := [one.rate for one in decoders.values() if not _LOWEST_RATE <= one.rate <= _HIGHEST_RATE]:
            raise AudioError(f"is damaged: it claims a sample rate of {odd[0]} Hz")
        self._decoders = decoders
        self.rate: int = rate or max(one.rate for one in decoders.values())
        self.channels: int = sum(stream.channels for stream in decoders)
        self.has_floats = any(one.name.startswith("pcm_f") for one in decoders.values())
        self.damaged_packets = 0
        self.levels = ChannelLevels(self.rate)
        """Of the pieces that were to be mixed."""
        self._notices: list[Notice] = []

    @property
    def notices(self) -> list[Notice]:
        """About what has been read so far. Several tracks have a notice of their own."""
        has_mixed_parties = len(self._streams) == 1 and self.levels.are_two_parties
        return self._notices + [Notice(*MIXED_PARTIES)] * has_mixed_parties

    def pieces(self, *, is_mixed: bool, per_second: int = 1) -> Iterator[Floats]:
        """`[samples, channels]`, with each track's channels in turn. Those that are to be mixed leave out dubs."""
        for piece in self._pieces(max(self.rate // per_second, 1), is_mixed=is_mixed):
            if is_mixed:
                self.levels.add(piece)
            yield piece

    def _pieces(self, size: int, *, is_mixed: bool) -> Iterator[Floats]:
        streams = [stream for stream in self._decoders if not (is_mixed and _is_dub(stream, self._main))]
        self._explain_choice(streams, is_mixed=is_mixed)
        tracks = {stream.index: _Track(self._decoders[stream], self.rate, size) for stream in streams}
        for packet in self._container.demux(streams):
            self._add(packet, latest := tracks[packet.stream.index])
            for track in tracks.values():
                if (lag := latest.seconds - track.seconds) > _MOST_LAG_SECONDS + 1:
                    track.add_silence(lag - _MOST_LAG_SECONDS)
            while all(track.waiting >= size for track in tracks.values()):
                yield np.hstack([track.take(size) for track in tracks.values()])
        for track in tracks.values():
            track.flush()
        while rest := max(track.waiting for track in tracks.values()):
            yield np.hstack([track.take(min(rest, size)) for track in tracks.values()])

    def _add(self, packet: "av.Packet[Any]", track: _Track) -> None:
        time_base = float(packet.time_base or 0)
        try:
            frames = track.decoder.decode(packet)
        except av.FFmpegError:
            self.damaged_packets += packet.size > _PAUSE_MARKER_BYTES
            track.add_silence(min(max((packet.duration or 0) * time_base, 0) or track.frame_seconds, 1))
            return
        for frame in frames:
            if self._has_times and frame.pts is not None:
                self._fill_gap(track, frame.pts * time_base)
            track.add(frame)

    def _fill_gap(self, track: _Track, time: float) -> None:
        if (gap := time - self._start - track.seconds) < _JITTER_SECONDS:
            return
        if gap <= _LONGEST_GAP_SECONDS and time <= self._end:
            track.add_silence(gap)
        elif not any(notice.code == "time-jump" for notice in self._notices):
            jump = f"its timestamps jump by {gap:.0f} s at {track.seconds:.1f} s, which is too far to be a pause"
            self._notices.append(Notice("time-jump", f"{jump}; later times leave that out"))

    def _explain_choice(self, heard: Sequence[av.AudioStream], *, is_mixed: bool) -> None:
        facts = [f"{len(heard)} of them were mixed"] if is_mixed and len(heard) > 1 else []
        for number, stream in enumerate(self._streams, 1):
            if stream not in self._decoders:
                facts.append(f"track {number} cannot be read")
            elif stream not in heard:
                facts.append(f"track {number} is marked as another language ({stream.language}) and was left out")
        if facts:
            advice = "; split the channels to hear each apart" * (is_mixed and len(self._decoders) > 1)
            self._notices.append(
                Notice("several-tracks", f"has {len(self._streams)} audio tracks: {', '.join(facts)}{advice}")
            )


def _is_decodable(stream: av.AudioStream) -> bool:
    return stream.codec_context is not None and bool(stream.rate and stream.channels)


def _is_dub(stream: av.AudioStream, main: av.AudioStream) -> bool:
    """Two languages at once would be neither."""
    return len({stream.language, main.language} - {None, "und"}) > 1
