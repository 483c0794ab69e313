"""Classifies recordings and streams in this process, with no daemon."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat
from pathlib import PurePath
from typing import NamedTuple, Self, TypeGuard

import numpy as np
from numpy.typing import NDArray

from earmark.audio.downmix import Downmix
from earmark.audio.files import Recording, Source
from earmark.audio.tracks import MOST_CHANNELS
from earmark.custom.model import CustomModel, load_models
from earmark.engine import Engine, StreamSpec
from earmark.errors import AudioError, SettingsError
from earmark.events import End, Event, Status
from earmark.language import codes
from earmark.language.cache import load_whisper
from earmark.language.whisper import Whisper
from earmark.listener import Listener
from earmark.settings import Settings
from earmark.speakers.roster import Roster
from earmark.units import Floats
from earmark.vad.prompts import Prompts
from earmark.voice.model import VoiceModel
from earmark.wording import printable

log = logging.getLogger(__name__)

Samples = NDArray[np.number]
Audio = Source | Samples
Languages = str | Iterable[str] | None

_NOT_SAMPLES = (
    "with a rate, the audio must be an array, [samples] or [samples, channels]. A file tells its own rate: give it to "
    'classify or file_events without one. For raw 16-bit bytes, use numpy.frombuffer(data, "<i2")'
)


class Party(NamedTuple):
    """Whose events these are: a whole recording's, or those of one of its channels, counted from 1."""

    file: str
    channel: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, channel {self.channel}" if self.channel else self.file


class Models(NamedTuple):
    """All that is read from disk."""

    voice: VoiceModel
    roster: Roster
    users: Sequence[CustomModel]
    prompts: Prompts | None
    whisper: Whisper

    @classmethod
    def load(cls, settings: Settings, roster: Roster | None = None) -> Self:
        voice, roster, users = VoiceModel(settings.voice_model), roster or Roster(settings), load_models(settings)
        return cls(voice, roster, users, Prompts.load(settings.decision.prompts), load_whisper(settings))


class Classifier:
    """Loads the models once, downloading Whisper if need be. Its methods may run on several threads."""

    def __init__(
        self, settings: Settings | None = None, roster: Roster | None = None, *, models: Models | None = None
    ) -> None:
        self._settings = settings or Settings.load()
        self._models = models or Models.load(self._settings, roster)

    def classify(self, file: Audio, *, rate: float | None = None, languages: Languages = None) -> End:
        """The results over a whole recording: a path, a binary file, a file's bytes, or an array with its `rate`."""
        (end,) = _ends(self.file_events(file, rate=rate, languages=languages))
        return end

    def classify_channels(self, file: Audio, *, rate: float | None = None, languages: Languages = None) -> list[End]:
        """The results for each channel, such as the two parties of a stereo call."""
        if rate is None:
            with _open(file) as recording:
                events = self.recording_events(recording, languages=languages, split_channels=True)
                return _ends(event for _, event in events)
        candidates, ends = _candidates(languages), []
        for number, samples in enumerate(_as_frames(_whole_array(file)).T, 1):
            stream = f"stream.channel-{number}"
            ends += _ends(self.stream_events([samples], rate=rate, languages=candidates, stream=stream))
        return ends

    def file_events(self, file: Audio, *, rate: float | None = None, languages: Languages = None) -> Iterator[Event]:
        """Every event of a recording, from `start` to `end`."""
        if rate is None:
            with _open(file) as recording:
                yield from (event for _, event in self.recording_events(recording, languages=languages))
        else:
            yield from self.stream_events([_whole_array(file)], rate=rate, languages=languages)

    def stream_events(
        self,
        chunks: Iterable[Samples],
        *,
        rate: float,
        languages: Languages = None,
        stream: str = "stream",
        outbound: Samples | None = None,
    ) -> Iterator[Event]:
        """Events as the chunks arrive: floats in -1..1 or integers, as `[samples]` or `[samples, channels]`.

        `outbound` is all that was played to the caller, from the same moment and at that rate. Its echo is left out.
        """
        if _is_file(chunks):
            raise AudioError(_NOT_SAMPLES)
        spec = StreamSpec(stream, round(rate), "samples", _candidates(languages), has_outbound=outbound is not None)
        listener, downmix = self._listener(spec), Downmix()
        played = None if outbound is None else Downmix()(_as_frames(_whole_array(outbound)))
        # Iterating over a whole stereo recording would pass each frame off as two mono samples.
        is_whole = isinstance(chunks, np.ndarray) and (chunks.ndim == 1 or chunks.shape[1] <= MOST_CHANNELS)
        for chunk in [chunks] if is_whole else chunks:
            samples = downmix(_as_frames(_whole_array(chunk)))
            if played is not None:
                meanwhile, played = np.split(played, [len(samples)])
                listener.stream.intake.add_outbound(np.pad(meanwhile, (0, len(samples) - len(meanwhile))), spec.rate)
            yield from listener.hear(samples)
        yield from listener.finish()

    def recording_events(
        self, recording: Recording, *, languages: Languages = None, split_channels: bool = False
    ) -> Generator[tuple[Party, Event], None, None]:
        """An open recording's events. Split channels are streams of their own, which advance side by side."""
        spec = StreamSpec(PurePath(recording.name).name, recording.rate, "file", _candidates(languages))
        specs = {Party(recording.name): spec}
        pieces: Iterable[Floats] = (piece[:, None] for piece in recording)
        if split_channels:
            numbers = range(1, recording.channels + 1)
            specs = {Party(recording.name, n): replace(spec, id=f"{spec.id}.channel-{n}") for n in numbers}
            pieces = recording.by_channel()
        try:
            listeners = {party: self._listener(spec) for party, spec in specs.items()}
        except AudioError as error:
            raise AudioError(f"{recording.name}: {error}") from error

        with ThreadPoolExecutor(1, "sense") as helper:
            for piece in pieces:
                for (party, listener), samples in zip(listeners.items(), piece.T, strict=True):
                    events = listener.hear(samples) if recording.is_piped else listener.hear_later(samples, helper)
                    yield from zip(repeat(party), events)
        for party, listener in listeners.items():
            for notice in recording.notices:
                listener.stream.report(*notice)
            yield from zip(repeat(party), listener.finish())

    def _listener(self, spec: StreamSpec) -> Listener:
        voice, roster, users, prompts, whisper = self._models
        roster.refresh()
        return Listener(Engine(voice, self._settings, roster, users, prompts), whisper, spec)


def _candidates(languages: Languages) -> tuple[str, ...] | None:
    try:
        return None if languages is None else codes.parse(languages)
    except ValueError as error:
        raise SettingsError(str(error)) from None


def _ends(events: Iterable[Event]) -> list[End]:
    """The caller sees no `status`, so those are logged."""
    ends = []
    for event in events:
        if isinstance(event, Status):
            log.warning("%s: %s", printable(event.stream), printable(event.message))
        elif isinstance(event, End):
            ends.append(event)
    return ends


def _is_file(audio: object) -> TypeGuard[Source]:
    return isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(audio, "seekable")


def _open(audio: Audio) -> Recording:
    if not _is_file(audio):
        kinds = "a path, a binary file, a file's bytes, or an array of samples with its rate, as in rate=16000"
        raise AudioError(f"cannot classify this {type(audio).__name__}; give {kinds}")
    return Recording(audio)


def _whole_array(audio: object) -> Samples:
    if _is_file(audio):
        raise AudioError(_NOT_SAMPLES)
    try:
        return np.asarray(audio)
    except ValueError as error:
        raise AudioError(f"samples must be [samples] or [samples, channels] ({error})") from None


def _as_frames(chunk: Samples) -> Floats:
    """`[samples, channels]`"""
    has_shape = chunk.ndim == 1 or (chunk.ndim == 2 and 0 < chunk.shape[1] <= MOST_CHANNELS)
    if chunk.dtype.kind not in "fi" or not has_shape:
        raise AudioError(f"samples must be [samples] or [samples, channels], not {chunk.dtype} {chunk.shape}")
    if chunk.dtype == np.int64:  # What a list of integers becomes. At that scale, any audio is silence.
        raise AudioError("64-bit integers do not say their full scale; make them int16 or int32")
    full_scale = 2.0 ** (8 * chunk.itemsize - 1) if chunk.dtype.kind == "i" else 1
    samples: Floats = np.divide(chunk, full_scale, dtype=np.float32)
    return samples[:, None] if samples.ndim == 1 else samples
